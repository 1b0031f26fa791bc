"""The `faceflow` command, in this process."""

import typer
from typer.testing import CliRunner

from faceflow.cli import build_app


def command(*arguments, status=0):
    """What it prints. Bad input raises `InputError`."""
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def is_understood(words):
    """Whether the words reach a command, which is not run. An unknown option or a missing argument raises."""
    leaf = app = typer.main.get_command(build_app())
    calls = []
    for word in words:
        if not hasattr(leaf, "commands"):
            break
        leaf = leaf.commands[word]
    leaf.callback = lambda **options: calls.append(options)
    app.main(words, standalone_mode=False)
    return len(calls) == 1

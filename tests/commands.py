"""The `faceflow` command, in this process."""

from typer.testing import CliRunner

from faceflow.cli import build_app


def command(*arguments, status=0):
    """What it prints. Bad input raises `InputError`."""
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout

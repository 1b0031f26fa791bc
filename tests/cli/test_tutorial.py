"""docs/tutorial.md, followed block by block in an empty folder."""

import os
import re
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import pytest

import faceflow.api
from faceflow.studies.results import history, open_results
from tests.commands import command

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")
OFFLINE, DEEP = TUTORIAL.split("## With a deep model")


def blocks(text):
    """The prose before each, its language and its code."""
    return re.findall(r"(.*?)```(\w+)\n(.*?)```", text, re.DOTALL)


def save(prose, lines):
    """Write the file that the prose names last. If that exists, the lines replace those with the same keys."""
    file = Path(re.findall(r"`(\w+\.toml)`", prose)[-1])
    if not file.exists():
        file.write_text(lines)
        return
    for line in lines.splitlines():
        text, count = re.subn(rf"(?m)^{line.split()[0]} = .*", line, file.read_text())
        assert count == 1
        file.write_text(text)


def type_in(line):
    """What a command prints. faceflow's own run in this process, but for the viewer, whose first page is fetched."""
    program, *arguments = shlex.split(line)
    if line.startswith("faceflow view"):
        with subprocess.Popen([program, *arguments], stdout=subprocess.PIPE, text=True) as viewer:
            try:
                with urlopen(re.search(r"http://127\S+", viewer.stdout.readline())[0]) as page:
                    return page.read().decode()
            finally:
                viewer.terminate()
    return command(*arguments) if program == "faceflow" else subprocess.check_output(line, shell=True, text=True)


@pytest.mark.blank_plots
def test_it_leads_from_photos_to_a_hardened_identifier(tmp_path, monkeypatch, capsys, client):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr(faceflow.api, "evaluate", partial(faceflow.api.evaluate, client=client))
    printed = {}
    for prose, language, code in blocks(OFFLINE):
        if language == "toml":
            save(prose, code)
        elif language == "sh":
            printed |= {" ".join(line.split()[:2]): type_in(line) for line in code.splitlines()}
        else:
            exec(code, {})

    assert re.search("`(Wrote .*?)`", OFFLINE)[1] in printed["faceflow import"]
    assert "The experiment is valid" in printed["faceflow check"]
    assert "PCA against LDA" in printed["faceflow view"]
    index = Path("results/index.html").read_text(encoding="utf-8")
    assert [run["run"] in index and run["synthetic"] for run in history("results")] == [True] * 3

    table = open_results("results").table
    rank1 = table.groupby([table.condition == "clean", "recognizer"]).rank1.mean()
    assert rank1[False, "lda"] + 0.1 < min(rank1[True, "lda"], rank1[False, "hard"])
    before, after, loaded = capsys.readouterr().out.splitlines()
    assert "accepted=False, subject='synthetic-" in before
    assert ("subject='visitor'" in after, "accepted=True" in after, loaded) == (True, True, "True")

    ((prose, _, code),) = blocks(DEEP)
    save(prose, code)
    deep = faceflow.load_experiment("poor.toml")
    assert [(one.name, bool(one.harden)) for one in deep.recognizers] == [("sface", False), ("sface", True)]

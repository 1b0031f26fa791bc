"""The human study's report, as files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from faceflow import __version__
from faceflow.errors import InputError
from faceflow.human.analysis import analyse
from faceflow.human.answer_files import read_answers
from faceflow.human.answers import answers_csv, served_answers
from faceflow.human.records import Records
from faceflow.human.run import ComponentsRun, studies_in
from faceflow.human.study import FORMAT, Study
from faceflow.locations import resolve, write_bytes
from faceflow.report import build

_OF_THE_RUN = ("run", "synthetic", "sample", "inputs")


@dataclass(frozen=True)
class Report:
    url: str | None
    """None where nothing was written."""
    summary: dict[str, Any]
    finding: Sequence[str]
    """The notices and the finding, as the page gives them."""


def write_report(run: ComponentsRun, name: str, files: Sequence[str] = (), out: str | None = None) -> Report:
    """Report on the answers in `files` or, without any, on those that the study `name` collected."""
    files = [resolve(file) for file in files]
    folder = resolve(out).rstrip("/") if out else f"{run.study_url(name)}/{'imported' if files else 'report'}"
    study = None if files else Study.find(run, name)
    if not files and not study and (others := studies_in(run.store_url)):
        known = ", ".join(f"{other!r} on run {its_run}" for its_run, other in others)
        raise InputError(f"{run.url} has no study named {name!r}. Check the URL and --name. The store has: {known}.")
    _refuse_to_overwrite(folder, files)
    answers = read_answers(files, run) if files else served_answers(study)
    height, width = run.stimulus_shape
    summary = {
        "format": FORMAT,
        "study": "human",
        "name": name,
        **{key: run.summary[key] for key in _OF_THE_RUN if key in run.summary},
        "source": "files" if files else "served",
        "stimulus": {"width": width, "height": height},
        # With the seed, a participant who holds the same faces could work out the pairs of a running study.
        "settings": study.settings.model_dump(mode="json", exclude={"seed", "consent"}) if study else {},
        "versions": run.summary.get("versions", {}) | {"faceflow (this report)": __version__},
        **analyse(answers, run),
    }
    if study:
        summary["counts"] |= {"invited": study.invited, **study.withdrawals()}
    page = build.page_of(summary)
    finding = [*page.notices, *page.finding]
    if not (study or files or out):  # a folder in human/ would make `prune` keep the run
        return Report(None, summary, finding)
    written = {"summary.json": json.dumps(summary, allow_nan=False, indent=1).encode()} | build.files(page)
    try:
        for stale in ("figures", "tables"):  # of answers that have since been withdrawn
            Records(folder).delete(stale, prefix="human-")
        for path, content in (written | {"answers.csv": answers_csv(answers, run)}).items():
            write_bytes(f"{folder}/{path}", content)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error}. Close its files, or give another --out.") from None
    return Report(folder, summary, finding)


def _refuse_to_overwrite(folder: str, files: Sequence[str]) -> None:
    """A report replaces only an earlier human report, and never the answers that it reads."""
    records = Records(folder)
    if resolve("answers.csv", folder) in files:
        raise InputError(f"The report would overwrite its own input, {folder}/answers.csv. Give another --out.")
    try:
        taken = {"answers.csv", "report.html", "summary.json"}.intersection(records.entries())
        ours = records.has("summary") and records.read("summary").get("study") == "human"
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error}. Give a folder as --out.") from None
    if taken and not ours:
        raise InputError(f"{folder} already holds {min(taken)}, which is not a human report's. Give another --out.")

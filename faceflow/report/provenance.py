"""What every study's page says about its run: where the data came from, and how to repeat it."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from faceflow.report import wording
from faceflow.report.parts import Facts, Page, Section, Summary
from faceflow.report.rows import LONG_TABLE
from faceflow.report.tables import Column, Table
from faceflow.results.rates import rows_of


def framed(page: Page, summary: Summary) -> Page:
    """The study's page with the run's notices before it and its record after it."""
    stamps = "Synthetic faces." * bool(summary.get("synthetic")), "Trial on a sample." * bool(summary.get("sample"))
    started = str(summary.get("started") or "")[:10]
    title = summary.get("settings", {}).get("title")
    about = [page.title * bool(title), page.subtitle, data_set(summary), _models(summary)]
    return replace(
        page,
        title=title or page.title,
        subtitle=" \N{MIDDLE DOT} ".join(filter(None, [*about, started, f"run {summary.get('run', '')}"])),
        notices=[*_notices(summary), *page.notices],
        sections=[*page.sections, _gates(summary), _record(summary)],
        stamp=wording.joined(*stamps, page.stamp),
    )


def data_set(summary: Summary) -> str:
    """Such as "faces.csv, 200 subjects"."""
    settings, subjects = summary.get("settings", {}), summary.get("counts", {}).get("subjects")
    names = settings.get("manifest"), settings.get("pairs"), subjects and wording.counted(subjects, "subject")
    return ", ".join(name for name in names if isinstance(name, str))  # the human study's "pairs" is a count


def _models(summary: Summary) -> str:
    """The recognizers, and the locators that have a model, each with its file."""
    files = {(one["kind"], one["label"]): one["file"] for one in reversed(summary.get("models", ()))}
    used = [*(("recognizer", row["recognizer"]) for row in rows_of(summary)), *reversed(files)]
    return ", ".join(one[1] + (f" ({files[one]})" if one in files else "") for one in dict.fromkeys(used))


def _notices(summary: Summary) -> Iterator[str]:
    if summary.get("synthetic"):
        yield "Synthetic data. This run used generated faces, so its rates say nothing about accuracy on real people."
    if sample := summary.get("sample"):
        seconds = sample.get("estimated_seconds")
        estimate = f" The whole experiment should take about {wording.duration(seconds)}." if seconds else ""
        yield (
            f"This is a trial on {sample['subjects']:,} of {wording.counted(sample['of_subjects'], 'subject')}. "
            f"A smaller gallery is easier to search, so do not publish its rates.{estimate}"
        )
    gates = summary.get("gates") or []
    if broken := [gate["message"] for gate in gates if not gate["passed"]]:
        yield f"This run broke {len(broken):,} of its {wording.counted(len(gates), 'gate')}. The first: {broken[0]}"


def _gates(summary: Summary) -> Section:
    gates = sorted(summary.get("gates") or [], key=lambda gate: gate["passed"])
    rows = [["passed" if gate["passed"] else "BROKEN", gate["message"]] for gate in gates]
    caption = "The limits that the experiment sets on its rates."
    columns = [Column("Verdict"), Column("Gate")]
    return Section("Gates", [Table("gates", "Gates", columns, rows, caption, folded=len(rows) > LONG_TABLE)])


def _record(summary: Summary) -> Section:
    unused = {"components", "sensitivity", "robustness"} - {summary.get("study")}
    facts = {
        "Run": {key: summary[key] for key in ("run", "study", "started", "finished") if summary.get(key)},
        "Counts": summary.get("counts"),
        "Settings": {key: value for key, value in summary.get("settings", {}).items() if key not in unused},
        "Model files (SHA-256)": {
            f"{file['kind']} {file['label']}: {file['file']}": file["sha256"] for file in summary.get("models", ())
        },
        "Versions": summary.get("versions"),
        "Input fingerprints": summary.get("inputs"),
    }
    stages = Table(
        "stages",
        "Work done",
        [Column("Stage"), Column("Seconds", "number", 1), Column("Computed", "count"), Column("Reused", "count")],
        [[stage.get(key) for key in ("name", "seconds", "computed", "reused")] for stage in summary.get("stages", [])],
        "Blocks of work that this run computed, or found in the store.",
        folded=True,
    )
    parts = [Facts(title, items) for title, values in facts.items() if (items := dict(_flat(values or {})))]
    return Section("To repeat this run", [*parts, stages])


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Nested tables as dotted keys, without what is unset."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
            yield from _flat({str(number): item for number, item in enumerate(value)}, f"{prefix}{key}.")
        elif value is not None and value != []:
            yield prefix + key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

"""The recommendation: which remedy to use, what it gains on the test, what it costs, and its threshold."""

from dataclasses import replace

from faceflow.report.deploying import both_errors, for_new_people
from faceflow.report.parts import Page, Section, Summary
from faceflow.report.rows import LONG_TABLE, Fields, ResultRows, evidence, is_significant
from faceflow.report.tables import Bracketed, Cell, Column, Table
from faceflow.report.wording import counted, joined, listed, number, percent, signed_points
from faceflow.results.rates import worsening
from faceflow.results.score_scale import ScoreScale
from faceflow.results.support import few

_RATES = {"rank1": "rank 1", "accuracy": "accuracy", "eer": "the equal error rate"}
_SOURCES = {
    "held-out": "{probes} of {subjects} who are not in the test",
    "gallery": "{probes}, which were other gallery images of {subjects}",
    "disturbed": "the disturbed gallery images of {subjects}",
}
_DISTURBED = (
    "A partly covered copy of the enrolled image stood in for a clean probe. That is easier than a second photograph "
    "and favours harden, so check the clean probes of the test. Rows with the role train would give a fairer trial."
)
_CAPTION = (
    "The error is the share of mates that are rejected, averaged over false match rates from 0.1 to 10 %. In a search, "
    "half of it is the share not ranked first. The gain is over clean and poor probes, and p is from a paired test "
    "over subjects, corrected for the number of remedies. A remedy harms if it loses over a point on clean probes, and "
    "is unclear unless it gains a point significantly. Of the rest, the cheapest is chosen that is not beaten by a "
    "dearer one. Faces are embeddings for one image. Times are of one worker, from the file and without locating. "
    "Neither they nor the test had a say in the choice. Poor captures are simulated."
)


def with_recommendations(page: Page, summary: Summary) -> Page:
    if not (told := summary.get("recommendations")):
        return page
    rows = ResultRows(summary)
    details = [paragraph for one in told for paragraph in _details(rows, one)]
    section = Section("Recommendation", [*details, _trials(told)])
    return replace(page, sections=[section, *page.sections])


def headlines(rows: ResultRows) -> list[str]:
    return [_headline(rows, one) for one in rows.part("recommendations")]


def as_lines(summary: Summary) -> list[str]:
    """For the terminal: what the finding leaves to the section."""
    told = ((one, joined(_cost(one), _threshold(one))) for one in summary.get("recommendations", ()))
    return [f"{one['row']}: {line}" for one, line in told if line]


def _system(rows: ResultRows, one: Fields) -> str:
    return f"{one['recognizer']} with {rows.eyes_in_words(one['eyes'])}"


def _headline(rows: ResultRows, one: Fields) -> str:
    if not one["line"]:
        return f"No remedy is recommended for {_system(rows, one)}: {_why_none(one['trial'])}."
    paste = f"write it as {one['line']}" if one["line"].startswith("{") else f"add {one['line']} to its table"
    gains = [
        f"{_moved(rate, one[part][rate], rows.confidence)} {where}"
        for part, where in (("clean", "on the test's clean probes"), ("poor", "over its poor captures"))
        for rate in [rate for rate in _RATES if rate in one[part]][:1]
    ]
    before, after = (percent(own["poor_error"]) for own in _plain_and_chosen(one))
    return joined(
        f"For {_system(rows, one)}, use {one['remedy']}: {paste}.",
        f"That is the row {one['row']}" + f", which {', and '.join(gains)}" * bool(gains) + ".",
        f"In the trial it took the error on simulated poor captures from {before} to {after}." * (not one["poor"]),
    )


def _plain_and_chosen(one: Fields) -> tuple[Fields, Fields]:
    plain, *others = one["trial"]["remedies"]
    return plain, next(own for own in others if own["remedy"] == one["remedy"])


def _why_none(trial: Fields | None) -> str:
    if not trial or not trial["remedies"][1:]:
        return "it can take none"
    if trial["failed"] == trial["probes"]:
        return "no face of the trial could be used"
    harms = any(one["verdict"] == "harms" and one["gain"] > 0 for one in trial["remedies"])
    return f"in a trial on {counted(trial['subjects'], 'subject')}, none was clearly better" + (
        " without a loss on clean probes" * harms
    )


def _moved(rate: str, change: Fields, confidence: str, tested: bool = False) -> str:
    """A loss is called one."""
    before, after = percent(change["plain"]), percent(change["remedied"])
    if before == after:
        return f"leaves {_RATES[rate]} at {after}"
    verb = (
        "moves"
        if not is_significant(change)
        else "worsens"
        if worsening(rate, change["difference"]) > 0
        else "improves"
    )
    low, high = map(signed_points, change["interval"])
    size = f"{signed_points(change['difference'])} points, {confidence} interval {low} to {high}"
    doubt = f"; {evidence(change)}" if tested else "; that could be chance" * (not is_significant(change))
    return f"{verb} {_RATES[rate]} from {before} to {after} ({size}{doubt})"


def _details(rows: ResultRows, one: Fields) -> list[str]:
    if not (trial := one["trial"]):
        return []
    source = _SOURCES[trial["source"]].format(
        probes=counted(trial["probes"], "probe"), subjects=counted(trial["subjects"], "subject")
    )
    names = trial["conditions"]
    conditions = listed(f"\u201c{name}\u201d" for name in names) if len(names) < 6 else f"{len(names)} conditions"
    method = joined(
        f"For {_system(rows, one)}, the remedies were tried on {source}, clean and under {conditions}.",
        f"{trial['failed']:,} of those probes or their mates failed." * bool(trial["failed"]),
        _DISTURBED * (trial["source"] == "disturbed"),
    )
    gains = [
        f"{where}, {one['remedy']} "
        + listed(_moved(rate, own, rows.confidence, tested=True) for rate, own in one[part].items())
        + "."
        for part, where in (("clean", "On the test's clean probes"), ("poor", "On average over its poor captures"))
        if one[part]
    ]
    return [method, joined(*gains), joined(_cost(one), _threshold(one))]


def _cost(one: Fields) -> str:
    if not one["line"]:
        return ""
    plain, chosen = _plain_and_chosen(one)

    def spent(own: Fields, work: str) -> str:
        time = own[f"{work}_ms"]
        return counted(own[f"{work}_embeddings"], "embedding") + (f" ({number(time, 1)} ms)" if time else "")

    return (
        f"Enrolling an image takes {spent(chosen, 'enrol')} against {spent(plain, 'enrol')}, "
        f"and a query {spent(chosen, 'query')} against {spent(plain, 'query')}."
    )


def _threshold(one: Fields) -> str:
    if not (kept := one["threshold"]):
        return ""
    point, scale = kept["remedied"], ScoreScale(kept["scale"])
    rule = f"To keep the false match rate of {one['plain_row']}, {percent(kept['plain']['fmr'])}, accept"
    rates, before = point["held_out"] or point, kept["plain"]["held_out"] or kept["plain"]
    where = "On subjects that it was not chosen on, such a threshold" if point["held_out"] else "On the test, it"
    scant = few(point["false_matches"])
    return joined(
        f"{rule} {scale.accepted(point['threshold'])}.",
        f"{where} {both_errors(rates)}, against {percent(before['fnmr'])} without the remedy.",
        scant and f"It rests on {scant}, so it is a rough figure.",
        for_new_people(scale, point["threshold"], kept.get("new_people")),
    )


def _trials(told: list[Fields]) -> Table:
    columns = [
        *map(Column, ("System", "Remedy", "Verdict")),
        *(Column("Clean error", "rate"), Column("Poor error", "rate"), Column("Gain", "points"), Column("p", "p")),
        *(Column("Enrol faces", "count"), Column("Enrol ms", "number", 1)),
        *(Column("Query faces", "count"), Column("Query ms", "number", 1)),
    ]
    keys = (
        "clean_error",
        "poor_error",
        "gain",
        "p_value",
        "enrol_embeddings",
        "enrol_ms",
        "query_embeddings",
        "query_ms",
    )
    lines: list[list[Cell]] = [
        [f"{one['recognizer']}/{one['eyes']}", own["remedy"], own["verdict"]]
        + [Bracketed(own[key], strong=own["verdict"] == "chosen") for key in keys]
        for one in told
        for own in (one["trial"] or {}).get("remedies", ())
    ]
    return Table("remedies", "The trial of the remedies", columns, lines, _CAPTION, 2, len(lines) > 2 * LONG_TABLE)

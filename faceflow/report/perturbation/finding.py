"""The finding of a search: the story that its rates tell, and what they rest on."""

from faceflow.report import deploying, failures
from faceflow.report.opening.gauge import Gauge
from faceflow.report.opening.story import story
from faceflow.report.rows import Fields, ResultRows, bracketed, grouped
from faceflow.report.wording import counted, joined, listed, percent_with_interval


def gauge_of(rows: ResultRows) -> Gauge:
    return Gauge(rows, "rank1" if any(row["rank1"] is not None for row in rows.all) else "eer")


def finding(gauge: Gauge) -> list[str]:
    rows = gauge.rows
    if not rows.working:
        return [failures.unusable(rows), _failures(rows)]
    told = story(gauge, _plainly(rows, (gauge.contestants() or rows.working)[0]))
    scant = deploying.scant_eer(rows) * any("equal error rate" in paragraph for paragraph in told)
    return [*told, joined(_terms(rows), scant, _failures(rows))]


def _plainly(rows: ResultRows, row: Fields) -> str:
    wordings = {"rank1": "ranks the right person first for {} of probes", "eer": "has an equal error rate of {}"}
    rates = [(words, bracketed(row, rate)) for rate, words in wordings.items() if row[rate] is not None]
    told = listed(words.format(percent_with_interval(rate.value, rate.interval)) for words, rate in rates)
    told = told or "has no rate that can be measured, since no probe has a mate in the gallery"
    committee = "" if row["committee"] == "single" else f" and the \u201c{row['committee']}\u201d committee"
    name = row["recognizer"]
    opening = (
        f"With {rows.eyes_in_words(row['eyes'])}{committee}, {name}"
        if rows.has_eyes
        else f"The system \u201c{name}\u201d"
    )
    return joined(f"{opening} {told}.", rows.brackets * any(rate.interval for _, rate in rates))


def _terms(rows: ResultRows) -> str:
    row = rows.all[0]
    strangers = row["probes"] - row["mated"]
    unmated = f" ({strangers:,} with no mate)" if strangers and row["rank1"] is not None else ""
    gallery = counted(row["gallery"], f"gallery {rows.item}")
    return joined(
        "Rank 1 is the share of probes for which the right person comes first." * (row["rank1"] is not None),
        f"The test had {counted(row['probes'], 'probe')}{unmated} and {gallery}.",
        rows.pooling,
        "So few probes can show only large differences." * (0 < row["mated"] < 30),
    )


def _failures(rows: ResultRows) -> str:
    """Recognizers and sources of eyes that failed alike are told together."""
    recognizers = grouped(
        ((eyes, failures.failed_images(row, rows.item)), name) for (name, eyes), row in rows.setups.items()
    )
    sources = grouped(((images, tuple(names)), eyes) for (eyes, images), names in recognizers.items() if images)
    told = []
    for (images, names), labels in sources.items():
        whose = "" if list(names) == rows.recognizers else f" for {listed(names)}"
        where = "" if labels == rows.eyes else f" with {listed(map(rows.eyes_in_words, labels))}"
        told.append(f"{images} failed{where}{whose}.")
    told = [*told, "Failures count as misses."] if told else [f"No probe or gallery {rows.item} failed."]
    told.append(failures.finding(rows))
    if left_out := rows.summary.get("counts", {}).get("train_failed"):
        told.append(f"Training went without {counted(left_out, 'image')} that failed.")
    return joined(*told)

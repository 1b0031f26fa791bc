"""The robustness study's page: the card, then what each kind of poor capture costs."""

from collections.abc import Sequence
from statistics import fmean

from faceflow.experiment.axes import CLEAN, condition_name
from faceflow.report import deploying, discard, failures, groups, rate_curves, trend
from faceflow.report.opening.contest import standings
from faceflow.report.parts import Facts, Page, Part, Section, Summary
from faceflow.report.perturbation.verification import failure_section
from faceflow.report.robustness import card, covers, curves, finding, gaps, tables
from faceflow.report.robustness.sweep import Sweep
from faceflow.report.rows import ResultRows
from faceflow.results.rates import CAPTURE_FACTORS

_SIMULATED = (
    "To simulate a poor capture, the photograph is reduced to at most 64 pixels between the eyes, and then degraded. "
    "Only probes are degraded, and the gallery stays clean."
)


def page(summary: Summary, history: Sequence[Summary]) -> Page:
    sweep = Sweep(summary)
    clean, poor = sweep.clean, finding.under_poor_captures(sweep)
    unordered = [side for side in sweep.sides if not side.direction and side.axis != "cover"]
    kinds = [covers.kinds(sweep, side, f"kinds-{number}") for number, side in enumerate(unordered, 1)]
    failed = failure_section(clean).parts if clean.tests == "probes" else [failures.table(clean)]
    sections = [
        Section("Where it breaks", [_SIMULATED, tables.blame(sweep), tables.breaking_points(sweep)]),
        Section("From mild to harsh", [curves.rates(sweep), *kinds * (not sweep.about["search"])]),
        _named(sweep),
        covers.section(sweep),
        Section(
            "At the clean threshold",
            [tables.thresholds(sweep), curves.at_threshold(sweep), *deploying.for_strangers(clean)],
        ),
        Section("Comparisons", [standings(poor) if poor else None, tables.contests(sweep), tables.means(sweep)]),
        Section(
            "Curves of the clean probes",
            [*rate_curves.identification(clean), *rate_curves.verification(clean, clean.part("curves"))],
        ),
        _groups(sweep),
        _discard(summary),
        Section("Every result", [tables.every_row(sweep)]),
        Section("Failures", [tables.lost_faces(sweep), *_of_clean_probes(failed)]),
        _trend(sweep, history),
    ]
    notices = deploying.notices(clean)
    told, chart = finding.finding(sweep, poor), finding.chart(sweep, poor)
    stamp = "Simulated captures."
    return Page("Robustness to poor captures", told, sections, "", notices, stamp, card.card(sweep), chart)


def _named(sweep: Sweep) -> Section:
    recipes = {name: ", ".join(condition_name(*one) for one in own.items()) for name, own in sweep.named.items()}
    names = {name: name for name in recipes}
    table = tables.losses_table(sweep, "named-losses", "Losses under named conditions", "Condition", names)
    rates = card.named_rates(sweep) if sweep.sides else None  # or else they are the card
    return Section("Named conditions", [rates, Facts("What each combines", recipes), table] if recipes else [])


def _of_clean_probes(parts: Sequence[Part]) -> list[Part]:
    return ["The rest of this section is about the clean probes.", *parts] if Section("", parts).content else []


def _groups(sweep: Sweep) -> Section:
    return Section("Groups", [*gaps.parts(sweep), *_of_clean_probes(groups.sections(sweep.clean)[-1].content)])


def _discard(summary: Summary) -> Section:
    """An entry that is not pooled over the degraded pictures is of the clean ones."""
    clean = dict.fromkeys(CAPTURE_FACTORS, CLEAN)
    entries = [one if "located" in one else clean | one for one in summary.get("discard", ())]
    return discard.section(ResultRows({**summary, "discard": entries}))


def _trend(sweep: Sweep, history: Sequence[Summary]) -> Section:
    """Of the clean rates, and the mean loss over the conditions that every run has."""
    sweeps = [*map(Sweep, history), sweep]
    shared = [name for name in sweep.conditions if all(name in one.conditions for one in sweeps)]

    def with_mean_loss(one: Sweep) -> Summary:
        losses = [one.losses(row, shared) if one.rate == sweep.rate else {} for row in one.clean.all]
        means = [{trend.MEAN_LOSS: fmean(own.values()) if own else None} for own in losses]
        return {
            **one.clean.summary,
            "results": [{**row, **mean} for row, mean in zip(one.clean.all, means, strict=True)],
        }

    *earlier, current = map(with_mean_loss, sweeps)
    return trend.section(ResultRows(current), earlier)

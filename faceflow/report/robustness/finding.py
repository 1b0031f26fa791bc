"""The finding of a robustness run: who holds up best, the weakest spot, and what helps."""

from faceflow.report import failures
from faceflow.report.figures import Figure
from faceflow.report.opening import contest
from faceflow.report.opening.chart import dots
from faceflow.report.opening.gauge import Gauge
from faceflow.report.opening.remedy import remedy
from faceflow.report.opening.story import setup
from faceflow.report.robustness import card, gaps
from faceflow.report.robustness.sweep import Sweep, system_of
from faceflow.report.rows import ResultRows
from faceflow.report.wording import capitalised, counted, joined

_SIMULATED = "The poor captures are simulated, so a real camera may do better or worse."
_OWN_THRESHOLDS = "Each has its own threshold, so compare their false matches too."


def under_poor_captures(sweep: Sweep) -> Gauge | None:
    """The mean rate over the conditions. A run that only searches for breaking points may have none."""
    if not (overall := sweep.about.get("overall", {})).get("results"):
        return None
    results = [
        {**row, **{key: clean[key] for key in (sweep.clean.tests, "failed")}}  # by which a dead locator is known
        for row in overall["results"]
        if (clean := sweep.clean.by_key.get(system_of(row)))
    ]
    rows = ResultRows(
        {**sweep.clean.summary, **overall, "results": results}, "committee" * (sweep.clean.committees == ["single"])
    )
    first, *others = sweep.conditions
    scope = f" over {len(sweep.conditions):,} poor captures" if others else f" under \u201c{first}\u201d"
    return Gauge(rows, sweep.rate, scope=scope)


def finding(sweep: Sweep, poor: Gauge | None) -> list[str]:
    clean = Gauge(sweep.clean, sweep.rate, scope=" on clean probes" * (not poor))
    gauge = poor or clean
    ranked = gauge.contestants()
    best = contest.best_recognizer(gauge, ranked)
    compared = (
        best and joined(best, setup(gauge), _OWN_THRESHOLDS * (sweep.rate == "frr")),
        contest.best_locator(gauge, [one["recognizer"] for one in ranked]),
    )
    leader = [card.soonest(sweep, one) for one in sweep.shown if ranked and system_of(one) == system_of(ranked[0])]
    weakest = failures.unusable(sweep.clean), joined(card.weakest(sweep), *leader), gaps.widest(sweep)
    lost = failures.most_failed(sweep.clean, f"clean {sweep.clean.tests[:-1]}", "Failures count as errors.")
    return [
        *compared,
        *([joined(*weakest)] if any(compared) else weakest),  # a headline stays short
        remedy(gauge, gauge.rows.main_eyes, poor and clean),
        joined(_SIMULATED, _extent(sweep), lost, failures.finding(sweep.clean)),
    ]


def chart(sweep: Sweep, poor: Gauge | None) -> Figure | None:
    if not poor:
        return None
    systems = poor.ranked(row for system in sweep.shown if (row := poor.rows.by_key.get(system_of(system))))
    marks = {
        "Clean probes": [sweep.value(sweep.clean.by_key[system_of(row)]) for row in systems],
        f"Mean{poor.scope}" if sweep.conditions[1:] else capitalised(poor.scope.strip()): [*map(poor.value, systems)],
    }
    return dots(Gauge(sweep.clean, sweep.rate), {sweep.name(row): row for row in systems}, marks, sweep.scope)


def _extent(sweep: Sweep) -> str:
    row, others = sweep.shown[0], len(sweep.clean.all) - len(sweep.shown)
    genuine = row["genuine"] + row["failed_genuine"]
    trials = counted(row["mated"], "probe") if sweep.rate == "rank1" else counted(genuine, "genuine pair")
    return joined(
        f"The card rests on {trials}.",
        "This run only searched for the breaking points, so it has no curves." * sweep.about["search"],
        "The tables also have the other eyes and committees." * bool(others),
    )

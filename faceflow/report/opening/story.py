"""The paragraphs that open the page of a search or a pair list."""

from faceflow.report.failures import unusable
from faceflow.report.opening import contest, weakness
from faceflow.report.opening.gauge import Gauge
from faceflow.report.opening.remedy import perturbed, perturbing, remedy
from faceflow.report.wording import joined


def story(gauge: Gauge, alone: str) -> list[str]:
    """The comparison, the weakest condition or group, and the remedy, which is told for the weakest eyes.

    With one recognizer and no clearly best locator, perturbation is what was compared. Failing that, `alone` leads.
    """
    rows, ranked = gauge.rows, gauge.contestants()
    if not rows.working:
        return [unusable(rows)]
    names = [row["recognizer"] for row in ranked]
    losses = weakness.eye_losses(gauge, names)
    is_hurt = bool(losses) and losses[0][1].verdict < 0
    weakest = joined(
        unusable(rows), weakness.weakest_eyes(gauge, losses), weakness.weakest_group(rows, ranked, briefly=is_hurt)
    )
    best, locators = contest.best_recognizer(gauge, ranked), contest.best_locator(gauge, names)
    eyes = losses[0][0]["eyes"] if is_hurt and (best or locators) else rows.main_eyes
    if best or any(contest.winning_locators(gauge, names).values()) or not perturbed(gauge, eyes):
        return [
            joined(best, setup(gauge)) if best else locators or alone,
            best and locators,
            weakest,
            remedy(gauge, eyes),
        ]
    headline = joined(perturbing(gauge, eyes), _recovery(gauge, names[0], eyes))
    return [headline, locators, weakest, remedy(gauge, eyes) * bool(rows.part("recommendations"))]


def setup(gauge: Gauge) -> str:
    """What the recognizers were compared with, where the run has a choice."""
    rows = gauge.rows
    committee, *others = {row["committee"] for row in gauge.contestants()}
    if others:  # each is then named with its own
        return ""
    words = [f"with {rows.eyes_in_words(rows.main_eyes)}"] * (len(rows.eyes) > 1)
    if committee != "single":
        words.append(f"perturbed by the \u201c{committee}\u201d committee")
    elif rows.committees[1:]:
        words.append("without perturbation")
    return f"That is {', '.join(words)}." * bool(words)


def _recovery(gauge: Gauge, recognizer: str, eyes: str) -> str:
    gains = perturbed(gauge, eyes)
    gain = gains.get(recognizer) if len(gains) == 1 else None  # or the sentence before may be about another
    loss = gauge.move(gauge.plain(recognizer, gauge.rows.marks), gauge.plain(recognizer, eyes))
    if not gain or not loss or loss.verdict >= 0 or gain.verdict <= 0:
        return ""
    amount = "all" if gain.gain + loss.gain >= -1e-9 else "most" if gain.gain > -loss.gain / 2 else "part"
    return f"That wins back {amount} of the loss against marked eyes."

"""What wins a loss back: the recommendation, or else what the run tried, or else what to try."""

import json
from collections.abc import Iterator

from faceflow.report import remedies
from faceflow.report.opening.gauge import Gauge, Move
from faceflow.report.rows import Fields, ResultRows, grouped
from faceflow.report.wording import capitalised, joined, listed

_KEYS = {"harden": "hardening", "flip": "adding the mirror image"}
_UNTRIED = "No remedy was tried. With recommend = true, faceflow tries each and chooses one."


def remedy(gauge: Gauge, eyes: str, clean: Gauge | None = None) -> str:
    """`clean` is the same rate without poor captures, which a remedy must not harm."""
    rows = (clean or gauge).rows
    if recommended := remedies.headlines(rows):
        return joined(*recommended)
    tried = joined(*with_keys(gauge, eyes, clean), perturbing(gauge, eyes))
    best = max((0, 1), key=gauge.merit)
    is_perfect = all(gauge.value(row).value == best for row in gauge.contestants())
    return tried or _UNTRIED * (not is_perfect and _could_try(rows))


def _could_try(rows: ResultRows) -> bool:
    """Whether the run has no remedy at all, and would take `recommend`, which a very long manifest does not."""
    has_keys = any(choice.get(key) for choice in rows.choices for key in _KEYS)
    is_long = "unlisted" in rows.summary.get("counts", {})
    return rows.has_eyes and rows.committees == ["single"] and not has_keys and not is_long


def perturbed(gauge: Gauge, eyes: str) -> dict[str, Move]:
    """By recognizer, from the single alignment to the committee that the finding is about."""
    rows, moves = gauge.rows, {}
    for name in rows.recognizers:
        single, committee = (rows.by_key.get((name, eyes, one)) for one in ("single", rows.committee_of(name)))
        if single and rows.works(single) and (move := gauge.move(single, committee)) and move.change:
            moves[name] = move
    return moves


def perturbing(gauge: Gauge, eyes: str) -> str:
    rows, where = gauge.rows, gauge.rows.eyes_in_words(eyes)
    moves = {_with_committee(rows, name): move for name, move in perturbed(gauge, eyes).items()}
    if len(moves) < 2:
        return joined(*(f"With {name}, perturbing the {where} {move.told()}." for name, move in moves.items()))
    verdicts = {1: "helps", 0: "makes no clear difference to", -1: "harms"}
    names = grouped((move.verdict, name) for name, move in moves.items())
    told = [
        f"{words} {listed(names[verdict], 'and' if verdict else 'or')}"
        for verdict, words in verdicts.items()
        if verdict in names
    ]
    name, move = max(moves.items(), key=lambda one: (abs(one[1].verdict), one[1].verdict, abs(one[1].gain)))
    return joined(f"Perturbing the {where} {'; it '.join(told)}.", f"For {name} it {move.told()}." * abs(move.verdict))


def _with_committee(rows: ResultRows, recognizer: str) -> str:
    committee = rows.committee_of(recognizer)
    return recognizer + f" ({rows.committee_in_words(committee)})" * (committee != "nearest")


def with_keys(gauge: Gauge, eyes: str, clean: Gauge | None = None) -> Iterator[str]:
    """A sentence for each recognizer that is another with `harden` or `flip`."""
    for plain, other, keys in _twins(gauge.rows):
        if len({row["committee"] for name in (plain, other) if (row := gauge.plain(name, eyes))}) > 1:
            continue  # the committee may be what differs
        move, cost = (one and one.move(one.plain(plain, eyes), one.plain(other, eyes)) for one in (gauge, clean))
        if move:
            where = f", with {gauge.rows.eyes_in_words(eyes)}" * (len(gauge.rows.eyes) > 1)
            what = listed(map(_KEYS.__getitem__, keys), "plus")
            yield capitalised(f"{what} ({other} against {plain}{where}) {move.told()}.")
        if move and cost:
            yield f"On clean probes it {cost.told(sized=bool(cost.verdict))}."


def _twins(rows: ResultRows) -> Iterator[tuple[str, str, list[str]]]:
    """Where an option is hidden, there is no telling whether two are the same."""

    def model(choice: Fields) -> str:
        files = [one["sha256"] for one in rows.part("models") if one["label"] == choice["label"]]
        return json.dumps([choice["name"], choice["options"], files], sort_keys=True)

    for text, own in grouped((model(choice), choice) for choice in rows.choices).items():
        plain = next((choice for choice in own if not any(map(choice.get, _KEYS))), None)
        for choice in own:
            if plain and "(hidden)" not in text and (keys := [key for key in _KEYS if choice.get(key)]):
                yield plain["label"], choice["label"], keys

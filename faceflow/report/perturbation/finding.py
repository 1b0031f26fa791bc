"""The result in plain words. A change is called one only where it is significant."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from faceflow.report.perturbation.rows import Key, Row, Rows, is_significant, key_of
from faceflow.report.wording import counted, listed, p_value, percent, percent_interval, signed_points


class Step(NamedTuple):
    """One rate, from one result row to another."""

    before: float
    after: float
    change: Row

    @property
    def direction(self) -> int:
        """1 for a significant rise, -1 for a significant fall, else 0."""
        return (self.after > self.before) - (self.after < self.before) if is_significant(self.change) else 0

    def told(self, rate: str) -> str:
        """Such as "raises rank 1 from 74.0 % to 87.5 %"."""
        if self.before == self.after:
            return f"leaves {rate} at {percent(self.after)}"
        verb = {1: "raises", -1: "lowers", 0: "moves"}[self.direction]
        doubt = "" if self.direction else ", which could be chance"
        return f"{verb} {rate} from {percent(self.before)} to {percent(self.after)}{doubt}"

    def told_with_evidence(self, rate: str, confidence: str) -> str:
        if self.before == self.after:
            return self.told(rate)
        ends = self.change["interval"]
        interval = f", {confidence} interval {signed_points(ends[0])} to {signed_points(ends[1])}" if ends else ""
        evidence = f"{signed_points(self.change['difference'])} points{interval}; {p_value(self.change['p_value'])}"
        return f"{self.told(rate)} ({evidence})"


def finding(rows: Rows) -> list[str]:
    working = [row for row in rows.all if row["failed"] < row["probes"]]
    if not working:
        return ["Nothing could be recognised: every probe failed.", *_failures(rows)]
    details = (" ".join(_details(rows, recognizer)) for recognizer in rows.recognizers)
    return list(filter(None, [_headline(rows, working), *details, " ".join([_size(rows), *_failures(rows)])]))


def _step(rows: Rows, first: Key, second: Key, rate: str = "rank1") -> Step | None:
    change = (rows.difference(first, second) or {}).get(rate)
    return Step(rows.by_key[first][rate], rows.by_key[second][rate], change) if change else None


def _perturbing(rows: Rows, recognizer: str, eyes: str, rate: str = "rank1") -> Step | None:
    row = rows.by_key.get((recognizer, eyes, "single"))
    if not row or row["failed"] == row["probes"]:
        return None
    return _step(rows, key_of(row), (recognizer, eyes, rows.committee), rate)


def _locating(rows: Rows, recognizer: str, eyes: str, committee: str = "single") -> Step | None:
    """From a single alignment at the marks to a committee at other eyes."""
    return None if eyes == "marked" else _step(rows, (recognizer, "marked", "single"), (recognizer, eyes, committee))


def _headline(rows: Rows, working: list[Row]) -> str:
    eyes = rows.main_eyes if any(row["eyes"] == rows.main_eyes for row in working) else working[0]["eyes"]
    steps = {name: step for name in rows.recognizers if (step := _perturbing(rows, name, eyes))}
    if len(steps) > 1:
        verdicts = {1: "raises rank 1", 0: "makes no clear difference to rank 1", -1: "lowers rank 1"}
        names = {way: [name for name, step in steps.items() if step.direction == way] for way in verdicts}
        told = [f"{verdicts[way]} for {listed(names[way])}" for way in verdicts if names[way]]
        return f"Perturbing the {eyes} eyes {'; it '.join(told)}."
    for name, step in steps.items():
        return f"With {name}, perturbing the {eyes} eyes {step.told('rank 1')}.{_recovery(rows, name, eyes, step)}"
    firsts: dict[str, Row] = {}
    for row in working:
        if row["eyes"] == eyes:
            firsts.setdefault(row["recognizer"], row)
    return " ".join(_plainly(rows, row) for row in firsts.values())


def _recovery(rows: Rows, recognizer: str, eyes: str, gain: Step) -> str:
    loss = _locating(rows, recognizer, eyes)
    if not loss:
        return ""
    marked = f"marked eyes, which give {percent(loss.before)} unperturbed"
    if loss.direction >= 0 or gain.direction <= 0:
        return f" Marked eyes give {percent(loss.before)} unperturbed."
    share = (gain.after - gain.before) / (loss.before - loss.after)
    amount = "all" if gain.after >= loss.before else "most" if share > 0.5 else "part"
    return f" That wins back {amount} of the loss against {marked}."


def _plainly(rows: Rows, row: Row) -> str:
    rates = [f"ranks the right person first for {percent(row['rank1'])} of probes"] if row["rank1"] is not None else []
    rates += [f"has an equal error rate of {percent(row['eer'])}"] if row["eer"] is not None else []
    told = listed(rates) or "has no rate that can be measured, since no probe has a mate in the gallery"
    opening = f"With {row['eyes']} eyes," if rows.has_eyes else "The system"
    return f"{opening} {row['recognizer']} {told}."


def _details(rows: Rows, recognizer: str) -> Iterator[str]:
    opening = f"With {recognizer}, " if len(rows.recognizers) > 1 else ""
    for sentence in _comparisons(rows, recognizer):
        yield opening + sentence if opening else sentence[0].upper() + sentence[1:]
        opening = ""


def _comparisons(rows: Rows, recognizer: str) -> Iterator[str]:
    own = [row for row in rows.all if row["recognizer"] == recognizer]
    if len(own) == 1:
        names = {"rank1": "rank 1", "eer": "the equal error rate"}
        intervals = [f"{percent_interval(ends)} for {names[r]}" for r in names if (ends := own[0].get(f"{r}_interval"))]
        if intervals:
            yield f"the {rows.confidence} interval is {listed(intervals)}."
    for eyes in sorted(rows.eyes, key=lambda eyes: eyes == "marked"):
        if step := _locating(rows, recognizer, eyes):
            yield f"using {eyes} eyes instead of marked ones {step.told_with_evidence('rank 1', rows.confidence)}."
        if step := _perturbing(rows, recognizer, eyes):
            committee = f"the \N{LEFT DOUBLE QUOTATION MARK}{rows.committee}\N{RIGHT DOUBLE QUOTATION MARK} committee"
            yield f"at {eyes} eyes, {committee} {step.told_with_evidence('rank 1', rows.confidence)}."
        if eyes == rows.main_eyes and (errors := _perturbing(rows, recognizer, eyes, "eer")):
            yield f"{'it' if step else 'perturbing'} {errors.told('the equal error rate')}."


def _size(rows: Rows) -> str:
    row = rows.all[0]
    gallery = counted(row["gallery"], "gallery image")
    strangers = row["probes"] - row["mated"]
    unmated = f" ({strangers:,} with no mate)" if strangers and row["rank1"] is not None else ""
    few = " So few probes can show only large differences." if 0 < row["mated"] < 30 else ""
    return f"The test compared {counted(row['probes'], 'probe')}{unmated} with {gallery}.{few}"


def _failures(rows: Rows) -> list[str]:
    """Recognizers that failed alike are told together."""
    recognizers: dict[tuple[str, str], list[str]] = defaultdict(list)
    for recognizer, eyes in rows.setups:
        row = next(row for key, row in rows.by_key.items() if key[:2] == (recognizer, eyes))
        reason = next(iter(row["failures"]), "")
        reason = f" ({'most often ' if len(row['failures']) > 1 else ''}{reason})" if reason else ""
        failed = [counted(row["failed"], "probe") + reason] if row["failed"] else []
        failed += [counted(row["gallery_failed"], "gallery image")] if row["gallery_failed"] else []
        if failed:
            recognizers[eyes, listed(failed)].append(recognizer)
    told = []
    for (eyes, failed), names in recognizers.items():
        where = f" with {eyes} eyes" if rows.has_eyes else ""
        told.append(f"{failed} failed{where}{'' if names == rows.recognizers else f' for {listed(names)}'}.")
    return [" ".join([*told, "Failures count as misses."])] if told else ["No image failed."]

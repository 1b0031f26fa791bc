"""The human study's page: the comparisons of Nam, Kang and Park, with what they leave out."""

from collections.abc import Iterator, Sequence

from faceflow.faces.regions import CASES
from faceflow.report.figures import Axis, Figure, Panel, Series, beside
from faceflow.report.names import FACIAL_COMPONENTS, region
from faceflow.report.parts import Page, Section, Summary
from faceflow.report.rows import grouped
from faceflow.report.tables import Bracketed, Cell, Column, Table
from faceflow.report.wording import SIGNIFICANCE, counted, listed, percent, percent_interval

TITLE = "People and the computer, by facial component"
PARTS = {str(case): region(case, groups) for case, (groups, _) in CASES.items()}
_CSV_PARTS = {"1": "eyes, nose, mouth", "2": "with eyebrows", "3": "with chin", "4": "with eyebrows and chin"}
PAPER = {"1": 0.775, "2": 0.843, "3": 0.839, "4": 0.917}
_TEST_COLUMNS = [
    Column("Difference", "points"),
    Column("t", "number", 2),
    Column("df", "count"),
    Column("p", "p"),
    Column("Holm p", "p"),
]


def page(summary: Summary, history: Sequence[Summary] = ()) -> Page:
    subtitle = f'Human study "{summary["name"]}"' if "name" in summary else "Human study"
    if not summary["people"]:
        return Page(TITLE, [*_no_answers(summary), *_withdrawals(summary["counts"])], [], subtitle)
    judges = "Participants" if summary["counts"]["scripted"] else "People"
    sections = [
        Section("Accuracy", [_accuracy_table(summary, judges), _accuracy_figure(summary, judges), _spread(summary)]),
        Section("Differences between regions of the face", [_between_table(summary, judges)]),
        Section(f"{judges} against the computer", [_against_table(summary, judges)]),
        Section("Sensitivity and missing answers", [_sensitivity(summary, judges), _unanswered(summary)]),
        Section("How the answers were collected", list(_method(summary))),
    ]
    stamp = "Includes scripted answers, which are not people's" if summary["counts"]["scripted"] else ""
    title = TITLE.replace("People", judges)
    return Page(title, list(_finding(summary, judges)), sections, subtitle, list(_notices(summary)), stamp)


def _case(case: str, parts: bool = False) -> str:
    """Its key in a CSV."""
    return f"Case {case}" + f" ({_CSV_PARTS[case]})" * parts if case in PARTS else case


def _case_column(header: str = "Case") -> Column:
    return Column(header, words={_case(case, parts): PARTS[case] for case in PARTS for parts in (False, True)})


def _in_words(case: str) -> str:
    return PARTS.get(case, case)


def _no_answers(summary: Summary) -> Iterator[str]:
    counts = summary["counts"]
    if counts["started"]:
        yield "There are no answers to report yet: nobody has finished a case."
        yield f"{counted(_began(counts), 'participant')} began. The answers so far are in answers.csv."
    elif counts.get("withdrawn"):
        yield "There are no answers to report: everyone who began has withdrawn."
    elif summary["source"] == "files":
        yield "There are no answers to report: the file has no rows."
    else:
        yield "There are no answers to report: nobody has taken part."
        yield "Collect some with faceflow human serve, or read a table of them with faceflow human report --answers."


def _notices(summary: Summary) -> Iterator[str]:
    counts = summary["counts"]
    if counts["scripted"]:
        yield (
            f"Scripted answers. For {counts['scripted']:,} of {counted(counts['participants'], 'participant')} "
            "a program answered, so these rates are not people's."
        )
    if counts["repeated_pairs"]:
        yield (
            f"Some participants saw a pair in more than one case (up to {counted(counts['repeated_pairs'], 'pair')}), "
            "so memory may have helped them in later cases."
        )


def _finding(summary: Summary, judges: str) -> Iterator[str]:
    people, count = summary["people"], summary["counts"]["participants"]
    best, worst = (extreme(people, key=lambda row: row["accuracy"]) for extreme in (max, min))
    rates = [f"{percent(row['accuracy'])} with {_in_words(row['case'])}" for row in (best, worst)]
    if len(people) == 1:
        yield f"Accuracy over {counted(count, 'participant')} was {rates[0]}."
    elif best["accuracy"] == worst["accuracy"]:
        yield f"Accuracy over {counted(count, 'participant')} was {percent(best['accuracy'])} with every region."
    else:
        yield f"Accuracy over {counted(count, 'participant')} ranged from {rates[1]} to {rates[0]}."
    if count < 2:
        yield "With one participant nothing can be tested, and there are no intervals."
        return
    if len(people) == 1:
        yield f"Its 95\N{NO-BREAK SPACE}% interval is {percent_interval(best['interval'])}."
    else:
        yield _between_cases(summary["between_cases"])
    for recognizer, tests in grouped((test["recognizer"], test) for test in summary["against_computer"]).items():
        yield _against_computer(tests, recognizer, judges)


def _between_cases(tests: Sequence[Summary]) -> str:
    if all(test["p"] is None for test in tests):
        return "The regions cannot be compared: that takes participants who saw both, and who differ among themselves."
    wins = []
    for test in filter(_significant, tests):
        loser, winner = (test["first"], test["second"])[:: 1 if test["difference"] > 0 else -1]
        wins.append(f"{_in_words(winner)} over {_in_words(loser)}")
    if not wins:
        return "No two regions differ significantly after Holm's correction."
    return f"After Holm's correction the paired t-tests favour {listed(wins)}."


def _against_computer(tests: Sequence[Summary], recognizer: str, judges: str) -> str:
    """A difference counts only where the bootstrap, which allows for the choice of pairs, agrees with the t-test."""
    verdicts: dict[str, list[str]] = {}
    doubtful = []
    for test in tests:
        low, high = test["interval"] or (0, 0)
        clear = (low > 0 or high < 0) and (test["p"] is None or _significant(test))
        verdict = ("did better" if test["difference"] > 0 else "did worse") if clear else "showed no clear difference"
        verdicts.setdefault(verdict, []).append(_in_words(test["case"]))
        if _significant(test) and not clear:
            doubtful.append(_in_words(test["case"]))
    clauses = "; they ".join(f"{verdict} with {listed(cases)}" for verdict, cases in verdicts.items())
    doubt = f" The t-test alone finds one with {listed(doubtful)}, but the choice of pairs could explain it."
    return f"Against {recognizer} on the same pairs, {judges.lower()} {clauses}.{doubt if doubtful else ''}"


def _significant(test: Summary) -> bool:
    return test["p_holm"] is not None and test["p_holm"] < SIGNIFICANCE


def _rows_by_judge(summary: Summary, judges: str) -> list[tuple[str, list[Summary]]]:
    computers = grouped((f"Computer: {row['recognizer']}", row) for row in summary["computer"])
    return [(judges, summary["people"]), *computers.items()]


def _accuracy_table(summary: Summary, judges: str) -> Table:
    names, rows = zip(*_rows_by_judge(summary, judges), strict=True)
    columns = [_case_column(), *(Column(name, "rate") for name in names), Column("SD", "rate")]
    columns += [Column("n", "count"), Column("Pairs", "count"), Column(FACIAL_COMPONENTS, "rate")]
    body: list[list[Cell]] = [
        [
            _case(people["case"], parts=True),
            *(Bracketed(row["accuracy"], row["interval"]) for row in (people, *others)),
            *(people[key] for key in ("sd", "participants", "pairs")),
            PAPER.get(people["case"]),
        ]
        for people, *others in zip(*rows, strict=True)
    ]
    caption = (
        "The mean of the participants' accuracies, and its SD over the n participants. "
        "A missing answer counts as wrong. The computer is "
        "judged on the very pairs that each participant saw, at a threshold chosen on other faces. The 95 % intervals "
        f"resample participants and pairs. The last column is what {FACIAL_COMPONENTS} found for people, "
        "on other faces."
    )
    return Table("human-accuracy", "Accuracy by region of the face", columns, body, caption)


def _panel(summary: Summary, series: Sequence[Series]) -> Panel:
    regions = Axis(names=[_in_words(row["case"]) for row in summary["people"]], reverse=True)
    return Panel(Axis("Accuracy", percent=True, limits=(None, 1)), regions, series, x_rules=[0.5])


def _accuracy_figure(summary: Summary, judges: str) -> Figure:
    groups, series = _rows_by_judge(summary, judges), []
    for at, (name, rows) in enumerate(groups):
        lines = [line + beside(at, len(groups)) for line in range(len(rows))]
        accuracies, intervals = ([row[key] for row in rows] for key in ("accuracy", "interval"))
        series.append(Series(accuracies, lines, name, "dots", at - 1 if at else None, at, intervals))
    caption = (
        "The share of pairs rightly called one person or two, when only these parts of the faces are shown, after "
        f"{FACIAL_COMPONENTS}. Lines are 95 % intervals over participants and pairs. Guessing gives the dotted line."
    )
    return Figure(
        "human-figure-6", f"Accuracy of {judges.lower()} and the computer", [_panel(summary, series)], caption
    )


def _spread(summary: Summary) -> Figure:
    series = []
    for line, row in enumerate(summary["people"]):
        count = len(row["accuracies"])
        series.append(Series(row["accuracies"], [line + beside(at, count) for at in range(count)], "", "dots", None))
    caption = "Each dot is a participant. One who guessed lies near the dotted line, one who swapped keys left of it."
    return Figure("human-participants", "Accuracy of each participant", [_panel(summary, series)], caption)


def _test_cells(test: Summary) -> list[Cell]:
    difference = Bracketed(test["difference"], test["interval"])
    return [difference, test["t"], test["df"], test["p"], Bracketed(test["p_holm"], strong=_significant(test))]


def _between_table(summary: Summary, judges: str) -> Table:
    rows = [[_case(test["first"]), _case(test["second"]), *_test_cells(test)] for test in summary["between_cases"]]
    caption = (
        "Two-sided paired t-tests, raw and with Holm's correction over this table (bold: below 0.05). The difference "
        "is the second region less the first; its 95 % interval resamples participants and pairs, which errs on the "
        "wide side. "
        "There is no t where all participants show the same difference."
    )
    columns = [_case_column(), _case_column("Against"), *_TEST_COLUMNS]
    return Table("human-table-2", f"{judges} with one region against another", columns, rows, caption, keys=2)


def _against_table(summary: Summary, judges: str) -> Table:
    rows = [[test["recognizer"], _case(test["case"]), *_test_cells(test)] for test in summary["against_computer"]]
    caption = (
        f"The difference is the accuracy of the {judges.lower()} less that of the computer. The tests are two-sided "
        "one-sample t-tests, raw and with Holm's correction over each recognizer's regions. They take the "
        "computer's accuracy on these few pairs for exact, which makes p too small. The 95 % interval resamples "
        "participants and pairs: where it includes 0, other pairs might have turned the result round."
    )
    columns = [Column("Recognizer"), _case_column(), *_TEST_COLUMNS]
    return Table("human-table-3", f"{judges} against the computer", columns, rows, caption, keys=2)


def _sensitivity(summary: Summary, judges: str) -> Table:
    keys = ("criterion", "hit_rate", "false_alarm_rate", "no_answer_rate")
    rows: list[list[Cell]] = [
        [name, _case(row["case"]), Bracketed(row["d_prime"], row.get("d_prime_interval")), *map(row.get, keys)]
        for name, judged in _rows_by_judge(summary, judges)
        for row in judged
    ]
    columns = [Column("Judge"), _case_column(), Column("d'", "number", 2), Column("Criterion", "number", 2)]
    columns += [Column("Hits", "rate"), Column("False alarms", "rate"), Column("No answer", "rate")]
    caption = (
        'These cover the answered pairs. A hit is the answer "same" for one person, and a false alarm is that answer '
        "for two. d' measures how well the two are told apart, and a criterion above 0 means a leaning towards "
        "\"different\". For d', half a trial is added to each count. The participants' d' is the mean of their own, "
        "with a 95 % t interval. The computer's counts each pair once."
    )
    return Table("human-sensitivity", "Sensitivity (d') and bias", columns, rows, caption, keys=2)


def _unanswered(summary: Summary) -> Table:
    keys = ("trials", "timeouts", "interrupted", "accuracy", "accuracy_when_answered", "median_ms")
    columns = [_case_column(), *(Column(name, "count") for name in ("Shown", "Out of time", "Interrupted"))]
    columns += [Column("Accuracy", "rate"), Column("When answered", "rate"), Column("Median time (ms)", "number", 0)]
    rows = [[_case(row["case"]), *(row[key] for key in keys)] for row in summary["people"]]
    caption = "A pair is interrupted if the page was reloaded, closed or hidden while it showed. It is not shown again."
    return Table("human-unanswered", "Pairs without an answer, and response times", columns, rows, caption)


def _method(summary: Summary) -> Iterator[str]:
    counts, settings, size = summary["counts"], summary["settings"], summary["stimulus"]
    if summary["source"] == "files":
        yield "The answers were read from a table, so faceflow did not control the pairs, their order or the timing."
    else:
        matched = listed(settings["match"])
        yield (
            f"{_began(counts):,} of {counts['invited']:,} invited began. Each was to judge "
            f"{counted(settings['pairs'], 'pair')} a case, half of them of one person, with {settings['seconds']:g} s "
            f"to answer, after {settings['practice']} for practice. The faces were the computer's grey regions before "
            f"mean subtraction, in frames of {size['width']} \N{MULTIPLICATION SIGN} {size['height']} pixels. The "
            "order of the cases and their lists of pairs were counterbalanced. Different-person pairs "
            + (f"matched the same-person pairs on {matched}." if matched else "were not matched on any column.")
        )
    if counts["repeated_pictures"]:
        yield f"A participant saw up to {counted(counts['repeated_pictures'], 'photograph')} in more than one pair."
    if counts["left_out"]:
        yield f"Left out: {counted(counts['left_out'], 'pair')} from cases that their participant did not finish."
    yield from _withdrawals(counts)


def _began(counts: Summary) -> int:
    return int(counts["started"] + counts.get("withdrawn", 0))


def _withdrawals(counts: Summary) -> Iterator[str]:
    if counts.get("withdrawn"):
        yield f"Of those who began, {counts['withdrawn']:,} withdrew. Their answers were deleted."
    if counts.get("ended_unused"):
        yield f"The researcher ended {counted(counts['ended_unused'], 'link')} on which no pair had been shown."

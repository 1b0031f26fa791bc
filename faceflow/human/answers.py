"""Answers as one table, from the study's records or from a file, and back to a file.

A row is a pair that a participant saw. `left` and `right` number the run's images. `answer` is an `Answer`.
`scored` is false for practice, and for a case that the participant did not finish.
"""

from collections import Counter

import pandas as pd

from faceflow.datasets.tables import spreadsheet_csv
from faceflow.human.run import ComponentsRun
from faceflow.human.session import Session
from faceflow.human.study import Study

COLUMNS = {
    "participant": object,
    "trial": "Int64",
    "case": object,
    "left": int,
    "right": int,
    "same": bool,
    "answer": object,
    "response_ms": float,
    "input": object,
    "shown_at": object,
    "practice": bool,
    "scored": bool,
    "scripted": bool,
}


def served_answers(study: Study | None) -> pd.DataFrame:
    if study is None:
        return as_answers(pd.DataFrame())
    rows = []
    for participant in study.participants:
        seen = Session(study, participant).history()
        counts = Counter(row["case"] for row in seen if not row["practice"])
        finished = {case for case, count in counts.items() if count == study.settings.pairs}
        rows += [
            row | {"participant": participant.name, "scored": row["case"] in finished and not row["practice"]}
            for row in seen
        ]
    return as_answers(pd.DataFrame(rows))


def as_answers(table: pd.DataFrame) -> pd.DataFrame:
    return table.reindex(columns=list(COLUMNS)).astype(COLUMNS).reset_index(drop=True)  # type: ignore[arg-type]


def answers_csv(answers: pd.DataFrame, run: ComponentsRun) -> bytes:
    """Every pair seen, in the form that `read_answers` takes."""
    images, words = dict(enumerate(run.images)), {True: "yes", False: "no"}
    truth = answers["same"].map({True: "same", False: "different"}).astype(object)
    table = answers.assign(
        left=answers["left"].map(images),
        right=answers["right"].map(images),
        same=truth,
        **{name: answers[name].map(words) for name in ("practice", "scored", "scripted")},
    ).rename(columns={"left": "image1", "right": "image2", "same": "truth"})
    table.insert(list(table.columns).index("answer") + 1, "correct", (answers["answer"] == truth).map(words))
    return spreadsheet_csv(table)

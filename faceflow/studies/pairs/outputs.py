"""What a pair list's run publishes besides its arrays: result rows, pairs.csv and the worst errors."""

from typing import Any

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.pipeline.bench import Bench
from faceflow.report.wording import counted
from faceflow.results.breakdowns import breakdowns
from faceflow.results.groupings import common_groupings
from faceflow.results.label_errors import least
from faceflow.results.listed_pairs import ListedPairs
from faceflow.results.result_set import Row
from faceflow.results.score_scale import ScoreScale
from faceflow.results.views import Example, Sheet, View
from faceflow.studies.statistics.differences import all_differences

SHOWN_ERRORS = 4


def describe(results: ListedPairs) -> tuple[dict[str, Any], dict[Row, Array]]:
    """The summary's part, and for each row whether each pair was judged rightly.

    A committee's `gain` is its paired difference in accuracy from the single alignment, which comes before it.
    """
    rows, by_group, right, singles, outcomes, groupings = [], [], {}, {}, {}, common_groupings(results)
    for row in results.rows:
        measured = results.measure(row)
        right[row], accuracy, gain = measured.right, measured.estimates["accuracy"], None
        if row.key["committee"] == "single":
            singles[row.index[:2]] = accuracy
        elif row.index[:2] in singles:
            gain = results.bootstrap.difference(singles[row.index[:2]], accuracy)._asdict()
        rows.append(measured.summary() | {"gain": gain})
        by_group += breakdowns(measured, groupings)
        outcomes[row] = measured.outcome(rows[-1])
        del measured  # or two rows' scores would be held at once
    part = {"results": rows, "differences": all_differences(outcomes), "breakdowns": by_group}
    return part | {"confidence": results.settings.confidence}, right


def pair_table(results: ListedPairs, right: dict[Row, Array]) -> pd.DataFrame:
    """Each pair's distance and verdict, for each result row."""
    images = {"gallery": results["gallery"][results["pair_entry"]], "probe": results["probe"][results["pair_probe"]]}
    listed = {"fold": results["fold"], **images, "same": results["same"]}
    return pd.concat(
        pd.DataFrame({**row.key, **listed, "distance": results["pair_distance"][row.index], "right": verdicts})
        for row, verdicts in right.items()
    )


def worst_errors(bench: Bench, results: ListedPairs, right: dict[Row, Array]) -> list[Sheet]:
    """Of each recognizer's best row."""
    best = {row.index[0]: row for row in sorted(right, key=lambda row: np.count_nonzero(right[row]))}
    sheets, same, crops = [], results["same"], bench.crops
    for _, row in sorted(best.items()):
        distance, lane = results["pair_distance"][row.index], bench.lanes[row.index[1]]
        wrong = np.flatnonzero(~right[row])
        wrong = wrong[~np.isnan(distance[wrong])]
        accepted, rejected = wrong[~same[wrong]], wrong[same[wrong]]
        worst = least(accepted, distance[accepted], SHOWN_ERRORS), least(rejected, -distance[rejected], SHOWN_ERRORS)
        examples, scale = [], ScoreScale(bench.inputs.recognizers[row.key["recognizer"]].create().score_scale)
        for at in np.concatenate(worst):
            sides = lane.gallery.faces.take(results["pair_entry"][[at]]), lane.probes.take(results["pair_probe"][[at]])
            views = [
                View(label, face.names[0], face.points[0], crops[row.key["recognizer"]])
                for label, face in zip(("enrolled", "probe"), sides, strict=True)
            ]
            verdict = "One person, rejected" if same[at] else "Two people, accepted"
            examples.append(Example(f"{verdict} at {scale.score(float(distance[at]))}", views))
        caption = f"The pairs that its best result row, {row.label}, judged most wrongly, at their unperturbed eyes."
        title = f"The worst errors of {row.key['recognizer']}"
        sheets.append(Sheet(title, caption, examples, counted(len(wrong), "misjudged pair")))
    return sheets

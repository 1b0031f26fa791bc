"""probes.csv: each probe's rank, best match and winning eye pair, for each result row."""

import numpy as np
import pandas as pd
import xarray as xr


def probe_table(dataset: xr.Dataset) -> pd.DataFrame:
    """Also for a score file's dataset, which has no eyes."""
    reasons, tables = np.array(dataset.attrs["failures"], object), []
    for r, e, c in np.argwhere(dataset["ran"].values):
        row = dataset.isel(recognizer=r, eyes=e, committee=c)
        best = row["candidate_entry"].values[:, 0]
        table = {
            **{name: row[name].item() for name in ("recognizer", "eyes", "committee")},
            "probe": row["probe"].values,
            "subject": row["probe_subject"].values,
            "rank": pd.arrays.IntegerArray(row["rank"].values, row["rank"].values == 0),
            "best_match": np.where(best < 0, "", row["gallery"][best].values),
            "best_subject": np.where(best < 0, "", row["gallery_subject"][best].values),
            "distance": row["candidate_distance"].values[:, 0],
        }
        if "winning_points" in row:
            points = row["winning_points"].values.reshape(-1, 4).round(2).T
            table |= dict(zip(("eye1_x", "eye1_y", "eye2_x", "eye2_y"), points, strict=True))
        tables.append(pd.DataFrame(table | {"failure": reasons[row["probe_failure"].values]}))
    return pd.concat(tables, ignore_index=True)

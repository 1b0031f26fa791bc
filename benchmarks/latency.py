"""How long small things take, through the command, Python and the flow. Each is the median of three."""

import sys
from statistics import median

import pandas as pd

from benchmarks import sets
from benchmarks.running import FACEFLOW, experiment, figure, run, timed

FROM_PYTHON = "import sys, faceflow; faceflow.evaluate(*sys.argv[1:])"


def _median(step):
    return median(step(turn).seconds for turn in range(3))


def measure(data, scratch):
    table = sets.reference_set(data, scratch)
    whole = sets.saved(table, scratch / "whole.csv")
    tested = table["subject"].isin(table.query("role == 'probe'")["subject"][:10])
    ten = sets.saved(pd.concat([table.query("role == 'train'")[:100], table[tested]]), scratch / "ten.csv")
    wrong = experiment(ten, "wrong", "recogniser = 1")
    run(whole, scratch / "whole")
    yield figure("`--help`", "s", _median(lambda _: timed(*FACEFLOW, "--help")), target="0.3 s")
    refusal = _median(lambda _: timed(*FACEFLOW, "run", wrong, "--out", scratch / "none", status=2))
    yield figure("An error in the experiment file", "s", refusal, target="1 s")
    work = "10 probes, 100 training images, both eye sources"
    yield figure(f"{work}: command", "s", _median(lambda turn: run(ten, scratch / f"command{turn}")), target="6 s")
    in_python = _median(lambda turn: timed(sys.executable, "-c", FROM_PYTHON, ten, scratch / f"python{turn}"))
    yield figure(f"{work}: Python", "s", in_python, target="6 s")
    yield figure(f"{work}: flow, with an embedded Prefect server", "s", run(ten, scratch / "flow", "--prefect").seconds)
    yield figure(
        "An unchanged rerun of 200 probes", "s", _median(lambda _: run(whole, scratch / "whole")), target="4 s"
    )

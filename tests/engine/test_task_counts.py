"""The bars of Dask's dashboard, as its own component computes them."""

from contextlib import nullcontext

import numpy as np
from distributed import Client

from faceflow.engine import pool as pools
from faceflow.engine.pool import Call, Pool
from faceflow.engine.run import Job, Run
from faceflow.engine.store import Store
from tests.service.processes import until


def bars(client):
    """Each bar's text, such as "3 / 40"."""

    def read(dask_scheduler):
        from distributed.dashboard.components.scheduler import TaskProgress

        (plot := TaskProgress(dask_scheduler)).update()
        return dict(zip(plot.source.data["name"], plot.source.data["done"], strict=True))

    return client.run_on_scheduler(read)


def test_a_stages_bar_fills_to_its_true_total_while_the_scheduler_holds_few_tasks(client, tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "_LEAST_WINDOW", 8)
    work, expected = Call(dict, ({"values": np.zeros(1)},)), {1: "8 / 40", 20: "27 / 40"}

    def held():
        keys = client.run_on_scheduler(lambda dask_scheduler: [*map(str, dask_scheduler.tasks)])
        return sum(key.startswith(("sift", "total")) for key in keys)

    def look(stage, done, total):
        if text := expected.pop(done, None):  # the client stands still here, so the workers finish the 8 that wait
            until(lambda: (bars(client)["sift-grain"], held()) == (text, 8), 30)

    with Pool(lambda: nullcontext(client)) as pool:
        run = Run(Store(tmp_path), pool, look)
        run.stage("sift", run.compute, "grain", [Job(f"k{number}", work) for number in range(40)])
        assert not expected
        assert dict(pool.map("total", [Call(sum, inputs=[Call(int, (2,))] * 3)])) == {0: 6}
        until(lambda: not held(), 30)
        assert bars(client).items() >= {"sift-grain": "40 / 40", "total": "1 / 1", "total-part": "3 / 3"}.items()
    assert not bars(client).keys() & {"sift-grain", "total", "total-part"}


def test_a_client_that_leaves_in_mid_stage_leaves_no_bar(client):
    with Client(client.scheduler.address, security=client.security, set_as_default=False) as other:
        unfinished = Pool(lambda: nullcontext(other)).map("left", (Call(int) for _ in range(2)), total=1000)
        next(unfinished)
        until(lambda: bars(client)["left"] == "2 / 1000")
    until(lambda: "left" not in bars(client), 30)

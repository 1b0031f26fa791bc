"""What a store's earlier runs add to publishing one: `python -m benchmarks.index STORE`.

STORE's summaries are copied in turn into temporary stores of 10 and 1,000 runs. Times are CPU seconds.
"""

import json
import sys
import time
from functools import partial
from itertools import cycle
from tempfile import TemporaryDirectory

from faceflow.engine import index_files
from faceflow.engine.publishing import SUMMARY, new_run_id, summaries
from faceflow.engine.store import Store
from faceflow.studies.index import Index
from faceflow.studies.publication import TREND_RUNS


def timed(step):
    started = time.process_time()
    return step(), time.process_time() - started


def add(store, summary):
    store.put({f"runs/{(run := new_run_id())}/{SUMMARY}": json.dumps(summary | {"run": run}).encode()})


def measure(originals, count):
    with TemporaryDirectory() as folder:
        store = Store(folder)
        for _, summary in zip(range(count), cycle(originals)):
            add(store, summary)
        _, first = timed(lambda: Index(folder).write())
        index, opening = timed(partial(Index, folder))
        earlier, trend = timed(partial(index.before, originals[-1], TREND_RUNS))
        add(store, originals[-1])
        _, writing = timed(index.write)
        sizes = ", ".join(f"{name} {len(text) / 1e3:,.0f} kB" for name, text in index_files.own_files(store).items())
    print(f"{count:,} runs: index {opening + writing:.2f} s ({first:.1f} s if there is none yet); {sizes}")
    print(f"  the trend's {len(earlier)} summaries: {trend:.2f} s")


if __name__ == "__main__":
    for count in (10, 1000):
        measure([*summaries(Store(sys.argv[1]))], count)

"""Repeat, in a process of its own, a task that kills its workers, to learn which plug-in and image are to blame."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from faceflow.engine.tuning import ONE_THREAD
from faceflow.errors import ClusterError
from faceflow.plugins.faults import PluginError, in_hand

_CHILD = "import sys; sys.path[:] = sys.argv[2:]; from faceflow.engine.isolation import _child; _child(sys.argv[1])"


def run_isolated(work: Callable[[], Any]) -> Any:
    """What `work` returns or raises."""
    from distributed.protocol.pickle import dumps

    with TemporaryDirectory(prefix="faceflow-") as folder:
        command = [sys.executable, "-c", _CHILD, folder, *map(os.fspath, sys.path)]
        status = subprocess.run(command, input=dumps(work), env=os.environ | ONE_THREAD, check=False).returncode
        outcome, trail = Path(folder, "outcome"), Path(folder, "trail")
        if outcome.exists():
            result, error = pickle.loads(outcome.read_bytes())
            if error:
                raise error
            return result
        accusation = trail.read_text("utf-8") if trail.exists() else ""
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    if accusation and status != -9:
        raise PluginError(f"{accusation}: it crashed its process ({how}).")
    raise ClusterError(
        f"{accusation or 'A task failed'}: each worker that took it died ({how}). "
        "If they ran out of memory, see `faceflow check`."
    )


def _child(folder: str) -> None:
    in_hand.trail = Path(folder, "trail")
    outcome: tuple[Any, Exception | None]
    try:
        outcome = pickle.load(sys.stdin.buffer)(), None
    except Exception as error:
        outcome = None, error
    Path(folder, "outcome").write_bytes(pickle.dumps(outcome))

"""A task that never ends must not keep its worker from the next run."""

import os
from contextlib import ExitStack

import pytest

from faceflow.engine.cluster import connect
from faceflow.experiment.cluster import Cluster
from tests.service import processes
from tests.service.processes import all_gone, family, running, until


def leave_hanging(address, marker, library):
    """Start a task that hangs and walk away. Through `PyDLL` it holds the GIL. Gives the worker's processes."""

    def hang():
        import ctypes
        import subprocess

        subprocess.Popen(["sleep", "60"])
        marker.write_text(str(os.getpid()))
        getattr(ctypes, library)(None).sleep(600)

    with connect(Cluster(scheduler=address)) as client:
        task = client.submit(hang)
        worker = int(until(lambda: marker.exists() and marker.read_text()))
        assert not task.done()
        return family(worker)


def worker_of_next_run(address):
    with connect(Cluster(scheduler=address)) as client:
        return client.submit(os.getpid, pure=False).result(timeout=90)


@pytest.mark.parametrize("library", ["CDLL", "PyDLL"])
def test_a_lasting_cluster_ends_what_a_run_left_hanging(tmp_path, library):
    with connect(Cluster(dashboard_port=0), workers=1, lasting=True) as cluster:
        hung = leave_hanging(cluster.scheduler.address, tmp_path / "hangs", library)
        until(lambda: all_gone(hung), 30)
        assert worker_of_next_run(cluster.scheduler.address) != hung[0].pid


def test_a_running_scheduler_has_its_stuck_worker_restarted_and_no_other(tmp_path):
    address = f"tcp://127.0.0.1:{(port := processes.free_port())}"
    with ExitStack() as stack:
        stack.enter_context(running(processes.scheduler_command(port), tmp_path))
        until(lambda: processes.is_listening(port))
        stack.enter_context(running(processes.worker_command(address), tmp_path))
        first = worker_of_next_run(address)
        worker, program = leave_hanging(address, tmp_path / "hangs", "PyDLL")
        stack.callback(program.kill)
        assert worker.pid == first
        assert worker_of_next_run(address) != first
        assert all_gone([worker])

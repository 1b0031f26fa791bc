import asyncio
import io
import logging
import os
import re
import signal
import socket
import sys
import textwrap
import threading
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security
from pydantic import ValidationError
from tornado.iostream import IOStream, StreamClosedError

import faceflow
from faceflow import InputError
from faceflow.engine.cluster import connect, prepare
from faceflow.engine.stalls import Patience
from faceflow.errors import ClusterError
from faceflow.experiment.cluster import Cluster
from faceflow.plugins.loading import current_code
from tests.browser import chromium_page
from tests.service import processes
from tests.service.processes import all_gone, family, free_port, listening_hosts, running, until

UNGUARDED_SCRIPT = """
    import os, time
    import cv2
    from faceflow.engine.cluster import connect
    from faceflow.experiment.cluster import Cluster

    before = dict(os.environ)
    with connect(Cluster(), workers=2) as client:
        print("answer", client.submit(sum, [1, 2]).result(), "leaked", dict(os.environ) != before, flush=True)
        client.submit(time.sleep, 600).result()
"""


def tuning_of_worker():
    """A function to run on a worker, nested so that it is sent by value."""

    def measure():
        import resource

        import cv2
        import numpy as np
        from threadpoolctl import threadpool_info

        def page_faults():
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            for _ in range(50):
                np.ones(2**17)
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

        page_faults()
        threads = {cv2.getNumThreads(), *(pool["num_threads"] for pool in threadpool_info())}
        return {"threads": threads, "reuses_memory": page_faults() < 1000 or sys.platform != "linux"}

    return measure


@pytest.fixture(scope="module")
def local():
    with connect(Cluster(dashboard_port=0), workers=2) as client:
        yield client


@pytest.mark.parametrize(
    "table",
    [
        {"scheduler": "tcp://127.0.0.1:1", "class": "a.B"},
        {"adapt": {"maximum": 2}},
        {"class": "a.B", "adapt": {"minimum": 3, "maximum": 2}},
        {"tls_key": "key.pem"},
        {"workers": 0},
    ],
)
def test_contradictory_settings_are_refused(table):
    with pytest.raises(ValidationError):
        Cluster(**table)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_plain_script_gets_a_private_cluster_that_ends_with_it(tmp_path, stop):
    (tmp_path / "script.py").write_text(textwrap.dedent(UNGUARDED_SCRIPT))
    with running([sys.executable, "script.py"], tmp_path) as script:
        until(lambda: "answer" in script.output() or script.poll() is not None)
        assert script.output() == "answer 3 leaked False\n"
        members = family(script.pid)
        assert listening_hosts(members) == ["127.0.0.1"] * 4  # the scheduler, its dashboard and two workers
        script.send_signal(stop)
        assert script.wait(60) != 0
        until(lambda: all_gone(members), 30)


def test_killed_workers_and_their_supervisor_are_replaced(local):
    for victim in (lambda pid: psutil.Process(pid), lambda pid: psutil.Process(pid).parent()):
        address, pid = local.run(os.getpid).popitem()
        victim(pid).kill()
        until(lambda gone=address: gone not in (now := local.nthreads()) and len(now) == 2)
        assert local.submit(sum, [pid, 1]).result() == pid + 1


def test_a_write_to_a_dead_peer_breaks_no_other_connection(local, tmp_path):
    async def converse():
        async def pair():
            near, far = socket.socketpair()
            server = local.security.get_listen_args("scheduler")["ssl_context"]
            client = local.security.get_connection_args("client")["ssl_context"]
            return await asyncio.gather(IOStream(near).start_tls(True, server), IOStream(far).start_tls(False, client))

        (to_dead, dead), (near, far) = await pair(), await pair()
        dead.close()
        with pytest.raises(StreamClosedError):
            await to_dead.write(b"lost")
        answer = near.read_bytes(4)
        await far.write(b"here")
        return await answer

    prepare(local, str(tmp_path))
    assert asyncio.run(converse()) == b"here"


def test_the_dashboard_loads_and_moves_when_its_port_is_taken(local):
    taken, said = local.scheduler_info()["services"]["dashboard"], []
    with connect(Cluster(dashboard_port=taken), workers=1, announce=said.append) as client:
        assert said == [f"Dask dashboard: {client.dashboard_link}"]
        assert f":{taken}/" not in client.dashboard_link
        with chromium_page() as page:
            answers = {}
            page.on("response", lambda response: answers.update({response.url: response.status}))
            page.goto(client.dashboard_link)
            page.wait_for_selector("canvas", timeout=120_000)  # drawn only once the live connection works
            assert "Dask" in page.title()
            page.click("a:text-is('Info')")
            page.wait_for_selector("text=local-0")
            assert [url for url, status in answers.items() if status >= 400] == []
        assert urllib.request.urlopen(client.dashboard_link.replace("status", "workers")).status == 200


def test_the_performance_report_is_saved_with_the_run_and_needs_no_network(local, experiment, store):
    settings = faceflow.load_experiment(experiment).model_copy(update={"cluster": Cluster(performance_report=True)})
    page = Path(faceflow.evaluate(settings, store, local).url, "dask-performance.html").read_text()
    assert "train-part" in page
    assert ".jpg" not in page.split("</head>")[1]
    assert local.dashboard_link.split("/")[3] not in page
    assert not re.search(r"<script[^>]* src=", page)


def test_plugins_beside_the_experiment_reach_the_workers_also_after_an_edit(local, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for value in (1, 22):
        (tmp_path / "edited_plugin.py").write_text(f"VALUE = {value}\n")
        prepare(local, str(tmp_path / "store"), [current_code("edited_plugin")])
        assert local.submit(lambda: __import__("edited_plugin").VALUE, pure=False).result() == value
    assert not list((tmp_path / "store").iterdir())


def test_a_plugin_that_workers_cannot_import_is_named(local, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "client_only.py").write_text(f"import os\nif os.getpid() != {os.getpid()}: import vendor_sdk\n")
    with pytest.raises(InputError, match=r"cannot import 'client_only'.*vendor_sdk"):
        prepare(local, str(tmp_path), [current_code("client_only")])


def test_another_version_on_the_workers_is_named(local, tmp_path, monkeypatch):
    monkeypatch.setattr("cv2.__version__", "4.0.0")
    with pytest.raises(InputError, match=r"worker .* cv2 is 5\S+ there and 4.0.0 here"):
        prepare(local, str(tmp_path))


def test_a_store_that_only_the_client_sees_is_refused(local):
    with pytest.raises(InputError, match="does not see the client's files"):
        prepare(local, "memory://store")


def test_a_running_scheduler_with_tls_and_workers_that_join_later(tmp_path):
    made = Security.temporary()
    (cert := tmp_path / "cert.pem").write_text(made.tls_ca_file)
    (key := tmp_path / "key.pem").write_text(made.tls_client_key)
    flags = ["--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
    address = f"tls://127.0.0.1:{(port := free_port())}"
    settings = Cluster(scheduler=address, tls_ca=str(cert), tls_cert=str(cert), tls_key=str(key))
    many_threads = {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "4", "MALLOC_TRIM_THRESHOLD_": "65536"}
    with ExitStack() as stack:
        stack.enter_context(running(processes.scheduler_command(port, *flags), tmp_path / "scheduler"))
        until(lambda: processes.is_listening(port))
        client = stack.enter_context(connect(settings))
        with pytest.raises(ClusterError, match="has no workers"):
            prepare(client, str(tmp_path / "store"), patience=Patience(0.2))
        for count in (1, 2):
            command = processes.worker_command(address, "--no-nanny", *flags)
            stack.enter_context(running(command, tmp_path / f"worker{count}", many_threads))
            client.wait_for_workers(count, timeout=120)
            if count == 1:
                assert client.run(tuning_of_worker()).popitem()[1]["reuses_memory"] is (sys.platform != "linux")
                prepare(client, str(tmp_path / "store"))
        assert list(client.run(tuning_of_worker()).values()) == [{"threads": {1}, "reuses_memory": True}] * 2

        with pytest.raises(InputError, match="needs tls_ca"), connect(Cluster(scheduler=address)):
            pass
        (stranger := tmp_path / "stranger.pem").write_text(Security.temporary().tls_ca_file)
        with pytest.raises(InputError, match="No secure connection"):
            stack.enter_context(connect(settings.model_copy(update={"tls_ca": str(stranger)})))
        with Client(address, security=client.security) as other:
            assert len(other.nthreads()) == 2  # a scheduler that faceflow did not start is left running


def test_a_refused_connection_leaves_no_loop_for_the_garbage_collector():
    before = set(threading.enumerate())
    with pytest.raises(InputError, match="needs tls_ca"), connect(Cluster(scheduler=f"tls://127.0.0.1:{free_port()}")):
        pass
    assert "IO loop" not in {thread.name for thread in set(threading.enumerate()) - before}


def test_a_pool_grows_from_nothing_and_ends_on_sigterm(tmp_path):
    script = """
        import time
        from faceflow.engine.cluster import connect, prepare
        from faceflow.experiment.cluster import Cluster

        if __name__ == "__main__":
            table = {"class": "distributed.LocalCluster", "options": {"n_workers": 0}, "adapt": {"maximum": 1}}
            try:
                with connect(Cluster(**table)) as client:
                    prepare(client, "store")
                    print("answer", client.submit(sum, [1, 2]).result(), client.scheduler.address, flush=True)
                    time.sleep(600)
            finally:
                print("pool", client.cluster.status.name)
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    with running([sys.executable, "script.py"], tmp_path) as process:
        until(lambda: "answer 3" in process.output() or process.poll() is not None)
        members = family(process.pid)
        assert set(listening_hosts(members)) == {"127.0.0.1"}
        assert "answer 3 tls://" in process.output()
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
        assert "pool closed" in process.output()
        until(lambda: all_gone(members), 30)


def test_errors_of_a_cluster_class_keep_its_secrets():
    settings = Cluster(**{"class": "ipaddress.IPv4Address", "options": {"address": "hunter2-secret"}})
    with pytest.raises(InputError, match="did not start") as caught, connect(settings):
        pass
    assert "hunter2" not in f"{caught.value} {settings!r}"
    assert caught.value.__suppress_context__


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask_jobqueue", None)
    with pytest.raises(InputError, match=r"\[jobqueue\] extra"), connect(Cluster(**{"class": "dask_jobqueue.X"})):
        pass


def test_a_local_cluster_neither_fills_nor_mutes_the_users_log(monkeypatch):
    handler, dask_log = logging.StreamHandler(log := io.StringIO()), logging.getLogger("distributed")
    monkeypatch.setattr(logging.root, "handlers", [handler])
    monkeypatch.setattr(dask_log, "handlers", [handler])
    monkeypatch.setattr(dask_log, "propagate", True)
    with connect(Cluster(dashboard_port=0), workers=1):
        logging.getLogger("distributed.scheduler").error("Dask's, inside")
        logging.getLogger("lab").warning("the lab's")
    logging.getLogger("distributed.scheduler").error("Dask's, afterwards")
    assert log.getvalue().splitlines() == ["the lab's", *["Dask's, afterwards"] * 2]  # once for each logger

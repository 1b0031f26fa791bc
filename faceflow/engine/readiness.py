"""Before a run: can the workers do this client's work, and get the same values?"""

import os
import socket
import sys
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from importlib import import_module, invalidate_caches, reload
from pathlib import Path
from typing import Any

import fsspec
from distributed import Client, WorkerPlugin

from faceflow import locations
from faceflow.engine import tuning
from faceflow.errors import InputError

# These shape the values, which are stored under the client's fingerprints.
_SAME_EVERYWHERE = ("faceflow", "numpy", "cv2", "zarr")
_loaded_sources: dict[str, str] = {}


class WorkerSetup(WorkerPlugin):
    """Runs on every worker, also on those that join later."""

    name = "faceflow-setup"

    def __init__(self, folders: Sequence[str]) -> None:
        self.folders = folders
        self.client_process = (socket.gethostname(), os.getpid())

    def setup(self, worker: Any) -> None:
        sys.path.extend(folder for folder in self.folders if folder not in sys.path)
        if (socket.gethostname(), os.getpid()) != self.client_process:  # the user's own process is not ours to tune
            tuning.limit_threads()
            tuning.keep_freed_memory()


def prepare(client: Client, store_url: str, modules: Sequence[str], wait: float) -> None:
    from faceflow.engine.cluster import ClusterError

    if "__main__" in modules:
        raise InputError("Workers cannot import a plug-in from the running script. Move it to a module of its own.")
    survey = _surveyor()
    expected = survey(_SAME_EVERYWHERE)
    # The scheduler unpickles tasks, so it needs faceflow too.
    _refuse(client.run_on_scheduler(survey, ["faceflow"]), expected, "The scheduler")
    if not client.nthreads():
        # Only a waiting task makes an adaptive pool start its first worker.
        first = client.submit(int, key=f"wait_for_workers-{uuid.uuid4().hex}")
        try:
            first.result(timeout=wait)
        except TimeoutError:
            raise ClusterError(f"No worker came in {wait:g} s. Start some, or raise `wait` under [cluster].") from None
    for address, found in _ask_workers(client, survey, _SAME_EVERYWHERE).items():
        _refuse(found, expected, f"The worker {address}")

    client.register_plugin(WorkerSetup(sorted({folder for module in modules if (folder := _import_root(module))})))
    sources = {module: _source_digest(module) for module in modules}
    for address, problem in _ask_workers(client, _plugin_problem, sources).items() if modules else ():
        if problem:
            raise InputError(f"The worker {address} {problem}. Install the same plug-in on every worker.")
    _check_store(client, store_url)


def _ask_workers(client: Client, question: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """Each worker's answer. One that leaves meanwhile is no fault: pools shrink."""
    answers = client.run(question, *arguments, on_error="return")
    for answer in answers.values():
        if isinstance(answer, Exception) and not isinstance(answer, OSError):
            raise answer
    return {address: answer for address, answer in answers.items() if not isinstance(answer, Exception)}


def _surveyor() -> Callable[[Sequence[str]], dict[str, str]]:
    def survey(packages: Sequence[str]) -> dict[str, str]:
        """Nested, so that it is sent by value and runs where faceflow is missing."""
        found = {}
        for package in packages:
            try:
                found[package] = str(import_module(package).__version__)
            except ImportError:
                found[package] = "missing"
        return found

    return survey


def _refuse(found: dict[str, str], expected: dict[str, str], who: str) -> None:
    if wrong := [
        f"{name} is {found[name]} there and {expected[name]} here" for name in found if found[name] != expected[name]
    ]:
        raise InputError(f"{who} differs from this client: {'; '.join(wrong)}. Install the same versions everywhere.")


def _import_root(module: str) -> str:
    """The folder from which this process imported the module, or "" if it is installed."""
    top = import_module(module.partition(".")[0])
    path = Path(top.__file__ or next(iter(top.__path__)))
    folder = path.parent.parent if path.stem == "__init__" else path.parent
    return "" if folder.name.endswith("-packages") or top.__name__ == "faceflow" else str(folder)


def _source_digest(module: str) -> str:
    file = import_module(module).__file__
    return sha256(Path(file).read_bytes().replace(b"\r\n", b"\n")).hexdigest() if file and file.endswith(".py") else ""


def _plugin_problem(sources: dict[str, str]) -> str:
    invalidate_caches()
    for module, expected in sources.items():
        try:
            found = _source_digest(module)
            if _loaded_sources.setdefault(module, found) != found:  # edited since an earlier run on this worker
                reload(sys.modules[module])
                _loaded_sources[module] = found
        except Exception as error:
            return f"cannot import {module!r}: {error}"
        if found != expected:
            return f"has another version of {module!r}"
    return ""


def _check_store(client: Client, store_url: str) -> None:
    """Workers must read what the client writes, and write there too."""
    folder = f"{store_url.rstrip('/')}/.access-{uuid.uuid4().hex}"
    try:
        locations.write_bytes(f"{folder}/client", b"")
    except (PermissionError, FileNotFoundError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"Cannot write to {store_url}: {error}. Check the path and your access to it.") from error
    try:
        problems = _ask_workers(client, _store_problem, folder)
    finally:
        filesystem, path = fsspec.url_to_fs(folder)
        with suppress(OSError):
            filesystem.rm(path, recursive=True)
    for address, problem in problems.items():
        if problem:
            raise InputError(
                f"The worker {address} cannot use the store {store_url}: {problem}. Choose a place that every worker "
                "reaches, such as s3://, and give the workers its credentials in their own AWS settings."
            )


async def _store_problem(folder: str) -> str:
    import asyncio

    def attempt() -> None:
        locations.read_bytes(f"{folder}/client")
        locations.write_bytes(f"{folder}/{uuid.uuid4().hex}", b"")

    try:
        await asyncio.to_thread(attempt)  # a slow store must not hold up the worker's heartbeat
    except FileNotFoundError:
        return "it does not see the client's files"
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return ""

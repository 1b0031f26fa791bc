"""The Prefect API that flows report to: the configured one, or else a private one on loopback."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_START_SECONDS = 300  # the first start creates the database
_LOCKED_DOWN = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "",
    "PREFECT_SERVER_UI_API_URL": "/api",
    # Kept in memory, the lease of a killed run would be forgotten, and its slot never freed.
    "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
}
# A second of a first start, for a catalogue that only the UI shows. The memo would record it as made.
_WITHOUT_UI = {
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
}


def _home() -> Path:
    return Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()


def api_is_configured() -> bool:
    """Whether Prefect's settings name an API. Prefect is slow to import, so it is asked only if they might."""
    if "prefect" not in sys.modules:
        if os.environ.get("PREFECT_API_URL"):
            return True
        profiles = os.environ.get("PREFECT_PROFILES_PATH") or _home() / "profiles.toml"
        marks = {profiles: b"", "prefect.toml": b"", ".env": b"prefect_", "pyproject.toml": b"[tool.prefect"}
        if not any(Path(file).is_file() and mark in Path(file).read_bytes().lower() for file, mark in marks.items()):
            return False
    from prefect.settings import get_current_settings

    return bool(get_current_settings().api.url)


def lasting_login() -> tuple[str, str]:
    """The `user:password` of a server that people visit, and where they find it. It is never printed."""
    for variable in ("PREFECT_SERVER_API_AUTH_STRING", "PREFECT_API_AUTH_STRING"):
        if login := os.environ.get(variable):
            return login, variable
    file = _home() / "faceflow-login"
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.touch(mode=0o600)
    if not file.read_text().strip():
        file.write_text(_new_login() + "\n")
    return file.read_text().strip(), str(file)


def _new_login() -> str:
    return f"faceflow:{secrets.token_urlsafe(24)}"


def lock_temporary_server() -> None:
    """With no API configured, a flow that is simply called starts Prefect's temporary server. Give that a login.

    Prefect hands its settings to the server in the environment, and its clients log in with them.
    """
    from prefect.context import GLOBAL_SETTINGS_CONTEXT
    from prefect.settings import get_current_settings
    from pydantic import SecretStr

    new_login = SecretStr(_new_login())
    for settings in (GLOBAL_SETTINGS_CONTEXT.settings, get_current_settings()):
        if not settings.api.url and not settings.api.key:  # a login would be sent in place of the key
            login = settings.server.api.auth_string or settings.api.auth_string or new_login
            settings.server.api.auth_string = settings.api.auth_string = login


@contextmanager
def prefect_api() -> Iterator[None]:
    """Flows that run inside report to the configured API, or else to a quiet server that lasts as long as the block."""
    if api_is_configured():
        yield
    else:
        with own_server(_new_login(), port=0, ui=False):
            yield


@contextmanager
def own_server(login: str, *, port: int, ui: bool) -> Iterator[str]:
    """Run a server on loopback, on `port` if it is free, and point Prefect at it. Yields its address.

    Without `ui` it runs no schedules either. Its database is Prefect's usual one, so runs can be looked at later.
    """
    environment = os.environ | _LOCKED_DOWN | ({} if ui else _WITHOUT_UI) | {"PREFECT_SERVER_API_AUTH_STRING": login}
    with subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("server_process.py")), str(port), "ui" if ui else "api"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        start_new_session=True,  # it outlasts Ctrl-C, to record how the run ended
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    ) as process:
        assert process.stdout
        address = f"http://127.0.0.1:{int(process.stdout.readline())}"

        from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

        settings: dict[Any, str] = {PREFECT_API_URL: f"{address}/api", PREFECT_API_AUTH_STRING: login}
        with temporary_settings(settings), _bypassing_proxies():
            _wait_until_healthy(address, process)
            try:
                yield address
            finally:
                _flush()


@contextmanager
def _bypassing_proxies() -> Iterator[None]:
    """A lab's HTTP proxy must get neither the requests for loopback nor their password."""
    before = os.environ.get("no_proxy")  # the lower-case name takes precedence
    os.environ["no_proxy"] = ",".join(filter(None, [before or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    try:
        yield
    finally:
        del os.environ["no_proxy"]
        os.environ.update({} if before is None else {"no_proxy": before})


def _wait_until_healthy(address: str, process: "subprocess.Popen[bytes]") -> None:
    from urllib.request import urlopen

    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), urlopen(f"{address}/api/health", timeout=2):
            return
        time.sleep(0.1)
    raise ConnectionError(f"The Prefect server did not start. See its messages above, and its files in {_home()}.")


def _flush() -> None:
    """Task states and logs are sent in the background. They must arrive before the server stops."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for sender in (EventsWorker, APILogWorker):
        sender.drain_all(timeout=10)

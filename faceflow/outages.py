"""Wait for remote storage that is down for a while and say so, and turn its client's errors into plain ones."""

import errno
import os
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from faceflow.redaction import without_secrets

R = TypeVar("R")

PATIENCE = 600.0
"""Seconds for which one request is repeated."""
QUIET = 15.0
"""Seconds of waiting after which the user is told."""
TOPIC = "faceflow-outages"
"""Under which workers pass that on to their clients."""
_REMINDER = 60.0

storage_seen = threading.Event()
"""Until remote storage has answered once, silence is more likely a wrong address, so there is no waiting."""

_SERVER_FAULTS = {errno.EIO, errno.EBUSY, getattr(errno, "EREMOTEIO", errno.EIO)}  # of fsspec's other file systems
_PASSING_REFUSALS = {  # S3's codes that invite another try, although their status blames the request
    *("ConditionalRequestConflict", "OperationAborted", "409"),  # two writes of one key met
    *("RequestTimeout", "IncompleteBody"),
    *("Throttling", "ThrottlingException", "KMS.ThrottlingException"),
}


@dataclass(eq=False)
class _Wait:
    since: float
    reason: str = "no answer"  # it names no file, since a file's name may be a person's


_waits: set[_Wait] = set()
_last_warning = -_REMINDER


def warn(message: str) -> None:
    """Once a minute at most, however many workers are waiting."""
    global _last_warning
    if time.monotonic() - _last_warning >= _REMINDER:
        _last_warning = time.monotonic()
        print(message, file=sys.stderr, flush=True)


tell: Callable[[str], None] = warn
"""Where this process reports that it is waiting."""


def patiently(request: Callable[[], R], seconds: float | None = None) -> R:
    """Repeat a request to remote storage while it is out of reach. The request must be safe to repeat."""
    _start_watching(os.getpid())
    _waits.add(wait := _Wait(time.monotonic()))
    deadline, pause = wait.since + (PATIENCE if seconds is None else seconds), 0.25
    try:
        while True:
            try:
                answer = request()
            except Exception as error:
                plain, (status, code, _) = _plain(error), _refusal(error)
                if status:
                    storage_seen.set()
                if not (_may_pass(error, plain) and storage_seen.is_set() and time.monotonic() < deadline):
                    raise _discreet(plain) from None  # the clients' own errors hold the signed request
                wait.reason = code or type(error).__name__
                time.sleep(pause)
                pause = min(2 * pause, 10)
            else:
                storage_seen.set()
                return answer
    finally:
        _waits.discard(wait)


@cache
def _start_watching(process: int) -> None:
    """In a thread, since a request to a server that hangs takes minutes to fail. A forked process needs its own."""

    def watch() -> None:
        while True:
            time.sleep(1)
            oldest = min(_waits.copy(), key=lambda wait: wait.since, default=None)
            if oldest and (waited := time.monotonic() - oldest.since) > QUIET:
                tell(
                    f"Waiting for the storage, for {waited:.0f} s so far ({oldest.reason}). "
                    f"A request that fails is repeated for up to {PATIENCE / 60:g} minutes."
                )
                time.sleep(QUIET)

    threading.Thread(target=watch, daemon=True).start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_waits.clear)


def _may_pass(error: Exception, plain: Exception) -> bool:
    if isinstance(error, FileNotFoundError):  # also the first contact with a web server
        return False
    return isinstance(plain, ConnectionError | TimeoutError) or getattr(plain, "errno", 0) in _SERVER_FAULTS


def _refusal(error: Exception) -> tuple[int, str, Any]:
    """The HTTP status and the error code of S3's answer, and boto's error; or 0, if the error is no such answer."""
    for source in (error.__cause__, error):
        if isinstance(response := getattr(source, "response", None), dict) and "Error" in response:
            return response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0), response["Error"].get("Code"), source
    return 0, "", None


def _by_status(status: int, code: str, source: Any) -> OSError:
    """s3fs goes by the code, and takes any that it does not know, such as a disabled key's, for a passing fault."""
    reason = str(source.response["Error"].get("Message") or "no reason given").rstrip(".")
    answer = f"S3 answers {source.operation_name} with {status} {code}: {reason}"
    if status == 507:
        return OSError(errno.ENOSPC, answer)
    if (status >= 500 and status != 501) or status in (200, 408, 429) or code in _PASSING_REFUSALS:
        return ConnectionError(answer)  # a copy or a large upload can fail after its status was sent
    return PermissionError(answer) if status in (401, 403) or "Token" in code else OSError(errno.EINVAL, answer)


def _discreet(error: Exception) -> Exception:
    """The error itself or, if it names a secret, one of the nearest built-in kind that does not."""
    if all(without_secrets(text) == text for text in (str(error), repr(error))):
        return error
    kind: type[Exception] = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    return kind(without_secrets(str(error)))


def _plain(error: Exception) -> Exception:
    if (refusal := _refusal(error))[0]:
        return error if isinstance(error, FileNotFoundError | FileExistsError) else _by_status(*refusal)
    if isinstance(error, FileNotFoundError) and not error.__cause__:
        return error
    from aiohttp import ClientConnectionError, ClientPayloadError, ClientResponseError
    from botocore import exceptions as boto

    if isinstance(error, FileNotFoundError) and isinstance(
        error.__cause__, ClientResponseError | ClientConnectionError
    ):
        error = error.__cause__  # fsspec calls a file missing whatever went wrong with the web server
    if isinstance(error, ClientResponseError):
        answer = f"the server answers {error.status} {error.message}"
        if error.status >= 500 or error.status == 429:
            return ConnectionError(f"{error.request_info.url.host}: {answer}.")
        return FileNotFoundError(answer) if error.status in (404, 410) else PermissionError(answer)
    lost = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, ClientConnectionError)
    if isinstance(error, (*lost, ClientPayloadError)):
        return ConnectionError(f"The storage does not answer. {error}")
    if isinstance(error, boto.BotoCoreError):  # no credentials, an unknown profile, a name that no bucket can have
        return PermissionError(str(error))
    if isinstance(error, ValueError) and str(error).startswith("Invalid endpoint"):
        return PermissionError(f"{error}. Write AWS_ENDPOINT_URL as https://HOST:PORT")
    return error

"""Wait for remote storage that is down for a while, and turn its client's errors into plain ones."""

import errno
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from faceflow.redaction import without_secrets

R = TypeVar("R")

PATIENCE = 600.0
"""Seconds for which one request is repeated."""

storage_seen = threading.Event()
"""Until remote storage has answered once, silence is more likely a wrong address, so there is no waiting."""

_SERVER_FAULTS = {errno.EIO, errno.EBUSY, getattr(errno, "EREMOTEIO", errno.EIO)}  # what s3fs makes of HTTP 5xx


def patiently(request: Callable[[], R]) -> R:
    """Repeat a request to remote storage while it is out of reach. The request must be safe to repeat."""
    deadline, pause = time.monotonic() + PATIENCE, 0.25
    while True:
        try:
            answer = request()
        except Exception as error:
            plain = _plain(error)
            passing = isinstance(plain, ConnectionError | TimeoutError) or getattr(plain, "errno", 0) in _SERVER_FAULTS
            passing &= not isinstance(error, FileNotFoundError)  # the first contact with a web server
            if not (passing and storage_seen.is_set() and time.monotonic() < deadline):
                raise _discreet(plain) from None  # the clients' own errors hold the signed request
            time.sleep(pause)
            pause = min(2 * pause, 10)
        else:
            storage_seen.set()
            return answer


def _discreet(error: Exception) -> Exception:
    """The error itself or, if it names a secret, one of the nearest built-in kind that does not."""
    if all(without_secrets(text) == text for text in (str(error), repr(error))):
        return error
    kind: type[Exception] = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    return kind(without_secrets(str(error)))


def _plain(error: Exception) -> Exception:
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

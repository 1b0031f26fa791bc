"""What Prefect is told of a failure, and which failures are worth another try."""

import errno
import sys
import traceback
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar

from distributed import KilledWorker
from distributed.client import ClosedClientError

from faceflow.errors import InputError
from faceflow.redaction import without_secrets

_LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
caller_reports: ContextVar[bool] = ContextVar("caller_reports", default=False)
"""Set where the caller of a flow shows the original error itself."""


class GateError(Exception):
    """The run is published, but it broke one of the experiment's gates."""


class RunError(Exception):
    """Stands in for an error whose message may name a person or an image, which Prefect must not store."""

    def __init__(self, message: str, original: Exception | None = None) -> None:
        super().__init__(message)
        self.original = original

    def __reduce__(self) -> tuple[type["RunError"], tuple[str]]:
        """Prefect saves the error of a failed run. The original stays behind."""
        self.__context__ = None
        return RunError, (str(self),)


def is_transient(error: BaseException | None) -> bool:
    """Lost connections, workers and schedulers, time-outs and full disks may pass. Bad input and bugs do not."""
    if isinstance(error, OSError):
        return not isinstance(error, _LASTING) and error.errno != errno.EINVAL
    return isinstance(error, ClosedClientError | KilledWorker | CancelledError)


@contextmanager
def names_withheld() -> Iterator[None]:
    """Replace an error by a `RunError` that tells only its kind. The whole of it goes to standard error."""
    try:
        yield
    except RunError:
        raise
    except Exception as error:
        bad_input = isinstance(error, InputError)
        if not caller_reports.get():
            whole = f"Error: {error}" if bad_input else without_secrets(traceback.format_exc())
            sys.stderr.write(f"{whole}\n")  # a flow with `log_prints` would send what is printed to Prefect
        kind = "Bad input, which `faceflow check` may show too" if bad_input else type(error).__name__
        message = f"{kind}. The details may name people, so they are only in the output of the process that ran this."
        raise RunError(message, error) from None

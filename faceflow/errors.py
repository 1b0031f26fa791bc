"""Bad input, which stops the run or fails a single image, and a cluster that fails."""

from collections.abc import Iterable
from difflib import get_close_matches

from faceflow.redaction import without_secrets


class InputError(Exception):
    """Input that the user must mend. The message names the file, the row and the remedy; it is never retried."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(without_secrets(arg) if isinstance(arg, str) else arg for arg in args))


class ImageError(Exception):
    """One image cannot be used. The message is a short reason that names no file, such as "no face found"."""


class ClusterError(ConnectionError):
    """The cluster cannot be reached or has no workers. The same command may well succeed later."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or else all of them."""
    known = sorted(known)
    nearest = get_close_matches(word.lower(), known, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Known: {', '.join(known) or 'none'}."

"""Other tools' score files."""

from contextlib import suppress

from faceflow.datasets.score_files import bee, bob
from faceflow.datasets.score_files.matrix import ScoreFile
from faceflow.errors import InputError
from faceflow.locations import open_filesystem

MAX_PAIRS = 2_000_000_000
"""Of probes times gallery entries, whether compared or not."""


def is_score_file(url: str) -> bool:
    """By its first bytes, as the tools write them: this tells it from a manifest."""
    with suppress(OSError, ValueError):
        filesystem, path = open_filesystem(url)
        with filesystem.open(path, "rb") as file:
            start = file.read(4096)
        return bool(bee.START.match(start)) or (b"bio_ref_subject_id" in start and b"probe_subject_id" in start)
    return False


def read_scores(url: str, *, mask: str | None = None, target: str | None = None, query: str | None = None) -> ScoreFile:
    """A bob CSV file or a BEE matrix, told apart by their content. The options are for BEE."""
    try:
        filesystem, path = open_filesystem(url)
        with filesystem.open(path, "rb") as file:
            is_bee = bee.START.match(file.read(4))
            if not is_bee and (mask or target or query):
                raise InputError(f"{url} is not a BEE matrix, so it takes no --mask, --target or --query.")
            file.seek(0)
            scores = bee.read(url, mask, target, query) if is_bee else bob.read(url, file, filesystem.size(path))
    except FileNotFoundError:
        raise InputError(f"{url} does not exist. Check the path.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{url} cannot be read: {error}. Check the path.") from None
    probes, entries = len(scores.probes.names), len(scores.gallery.names)
    if probes * entries > MAX_PAIRS:
        problem = f"has {probes:,} probes and {entries:,} gallery entries, and the limit is {MAX_PAIRS:,} pairs"
        raise InputError(f"{url} {problem}. Split it by probes.")
    return scores

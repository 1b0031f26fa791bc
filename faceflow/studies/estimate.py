"""What a run will need, projected before any work, and whether this machine has it."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from faceflow.engine.store import Store
from faceflow.errors import InputError
from faceflow.recognizers.base import Recognizer
from faceflow.studies.training import crop_bytes

MB = 2**20
WORKER_BASE, CLIENT_BASE = 400 * MB, 400 * MB  # the libraries, a decoded image and a figure being drawn
ROW_BYTES = 1500  # of the client's memory for each row of the manifest


@dataclass(frozen=True)
class Estimate:
    """Memory is what the work adds to a process's base. `remedy` names the settings that lower it."""

    faces: int
    comparisons: int
    tasks: int
    worker_bytes: int
    client_bytes: int
    stored_bytes: int
    remedy: str = "Use --sample, or fewer recognizers."

    @property
    def worker_peak(self) -> int:
        return WORKER_BASE + self.worker_bytes

    @property
    def client_peak(self) -> int:
        return CLIENT_BASE + self.client_bytes

    def refuse_if_too_large(self, local_workers: int, store: Store | None = None) -> None:
        """`local_workers` share this machine with the client. A store counts only while it is empty."""
        from distributed.system import MEMORY_LIMIT  # respects a container's limit

        if (needed := self.client_peak + local_workers * self.worker_peak) > MEMORY_LIMIT:
            fitting = (MEMORY_LIMIT - self.client_peak) // self.worker_peak
            raise InputError(
                f"This plan needs {size(needed)} of memory, and the machine has {size(MEMORY_LIMIT)}. "
                + (f"It fits with --workers {fitting}." if fitting >= 1 else self.remedy)
            )
        if store and store.is_local and not store.names("cache"):
            folder = next(path for path in (Path(store.root), *Path(store.root).parents) if path.exists())
            if self.stored_bytes > 2 * (free := shutil.disk_usage(folder).free):  # a projection may be twice the truth
                raise InputError(
                    f"This plan stores up to {size(self.stored_bytes)}, and {folder} has {size(free)} free. "
                    f"Choose another --out. {self.remedy}"
                )


def training_bytes(recognizers: Iterable[Recognizer], images: int) -> int:
    """The most that training adds to a worker. It holds the crops as they arrive, joined, and normalised."""
    return max(
        (3 * crop_bytes(one, images) + one.training_bytes(images) for one in recognizers if one.trains), default=0
    )


def size(count: int) -> str:
    return f"{count / 2**30:,.1f} GB" if count >= 2**30 else f"{count / MB:,.0f} MB"

"""The `[storage]` table: how work is cut into blocks, and how much of it is kept."""

from pydantic import Field

from faceflow.experiment.table import Settings

MATRIX_PAIRS = 2_000_000
MATRIX_ENTRIES = 20_000


class Storage(Settings):
    probe_block: int | None = Field(None, ge=1)  # the most probes in a task; by default it follows the job's size
    gallery_block: int | None = Field(None, ge=1)  # the most entries in a stored block
    matrix_pairs: int | None = Field(None, ge=0)  # the most probe x gallery pairs whose distances are all kept
    candidates: int = Field(50, ge=1, le=10_000)  # the length of a probe's candidate list
    every_perturbation: bool = False  # also keep each perturbation's distance to each entry

    def keeps_matrix(self, probes: int, entries: int) -> bool:
        if self.matrix_pairs is not None:
            return probes * entries <= self.matrix_pairs
        return probes * entries <= MATRIX_PAIRS and entries <= MATRIX_ENTRIES

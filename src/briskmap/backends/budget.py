"""What a fit holds in memory, and what follows from a limit on that."""

from dataclasses import dataclass
from functools import cache

import psutil

from briskmap.runtime.arrays import round_up

_PROCESS = 3e8  # bytes that Python and the libraries take
_PART_BYTES, _PART_ROWS = 5e8, 400_000


@cache
def machine_memory() -> float:
    return 0.8 * psutil.virtual_memory().total


@dataclass(frozen=True)
class Budget:
    """The figures for each row are measured peaks, rounded up."""

    limit: float
    k: int
    n_components: int

    @classmethod
    def of(cls, limit: float, k: int, n_components: int) -> "Budget":
        """What is left of a limit beside the process itself."""
        return cls(max(limit - _PROCESS, limit / 2), k, n_components)

    @property
    def graph_bytes(self) -> int:
        """For each row, to build the graph and lay it out."""
        return max(32 * self.k, 12 * self.k + 290) + 24 * self.n_components

    def search_bytes(self, width: int) -> int:
        """For each row, to hold it and search it."""
        return 5 * round_up(width) + 32 * self.k + 100

    def holds_rows(self, n: int, width: int) -> bool:
        beside_graph = 4 * round_up(width) + 8 * self.k + self.graph_bytes
        return n * max(self.search_bytes(width), beside_graph) <= self.limit

    def graph_rows(self) -> int:
        """The most rows whose graph fits."""
        return int(self.limit / self.graph_bytes)

    def part_rows(self, width: int) -> int:
        """Rows to search at a time. All budgets from 1.3 GB up agree, and so give the same bits."""
        fitting = min(self.limit / 2, _PART_BYTES) / self.search_bytes(width)
        return max(8 * self.k, min(_PART_ROWS, int(fitting)))

    @property
    def spill_from(self) -> float:
        """The size from which an array of rows or neighbors goes to disk, once any must."""
        return min(self.limit / 16, 1 << 26)

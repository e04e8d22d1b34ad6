import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

ROWS, PARTITION_ROWS = 28_000, 14_000


@pytest.fixture(scope="session")
def table():
    """Sorted by the response, with gaps, zero weights and a level in one partition only."""
    rng = np.random.default_rng(8)
    table = pd.DataFrame({"x": rng.uniform(1, 5, ROWS), "g": rng.choice(["b", "a", "c"], ROWS)})
    table["firm"] = rng.integers(300, size=ROWS)
    noise = rng.normal(size=300)[table["firm"]] + table["x"] * rng.standard_t(3, ROWS)
    table["y"] = 2 * table["x"] + (table["g"] == "b") + noise
    table["w"] = rng.integers(0, 8, ROWS) * rng.uniform(0.5, 1, ROWS)
    table = table.sort_values("y", ignore_index=True)
    table.loc[7_000:7_400, "g"] = "rare"
    table.loc[::101, "x"] = np.nan
    return table


class Store:
    """A table in partitions, two of them empty, that counts the passes over it."""

    def __init__(self, table, size=PARTITION_ROWS):
        self.table, self.size, self.reads = table.copy(), size, 0
        self.starts = [len(table), *range(0, len(table), size), len(table) + 1]
        self.frame = dd.from_map(self.read, self.starts, meta=table[:0])

    def __dask_tokenize__(self):
        return id(self)

    def read(self, start):
        self.reads += 1
        return self.table[start : start + self.size]

    def passes(self):
        """The passes since the last call."""
        reads, self.reads = self.reads, 0
        return reads / len(self.starts)


@pytest.fixture
def store(table):
    return Store(table)


@pytest.fixture(scope="session")
def stored():
    return Store


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield

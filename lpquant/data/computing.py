"""Run a Dask computation on whichever scheduler the user has chosen, and show its progress."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import dask
from dask.base import get_scheduler
from dask.callbacks import Callback

from lpquant.errors import InputError, LpquantError
from lpquant.runtime.progress import Progress, report_stage


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Show the progress of the local scheduler, and name the data as the cause of a failure."""

    def count(key: Any, result: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
        steps = sum(len(state[part]) for part in ("finished", "running", "ready", "waiting"))
        report_stage(label, len(state["finished"]), steps)

    # Dask keeps one set of callbacks for the whole process.
    watched = threading.current_thread() is threading.main_thread()
    try:
        with Progress(label), Callback(posttask=count) if watched else nullcontext():
            yield
    except (LpquantError, MemoryError):
        raise
    except Exception as error:  # Any code of the user's may be in the graph.
        raise InputError(
            f"Dask could not compute the data: {type(error).__name__}: {error}\n"
            "Check that the files are readable and unchanged, and that their columns agree."
        ) from error


def compute(tasks: Sequence[Any], label: str, steps: Sequence[Any] = ()) -> list[Any]:
    """The values of delayed tasks. On a cluster, progress also counts the small `steps`."""
    with reading(label):
        client: Any = getattr(get_scheduler(collections=tasks), "__self__", None)
        if not hasattr(client, "gather"):
            return list(dask.compute(*tasks))

        from distributed import as_completed

        futures = client.compute([*tasks, *steps])
        for done, future in enumerate(as_completed(futures, loop=client.loop), 1):
            report_stage(label, done, len(futures))
            if future.status == "error":
                future.result()  # Raises now, not after the rest of the pass.
        return client.gather(futures[: len(tasks)])

"""Passes that several pieces of work share, for rows that cost a reading of the files each time."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from lpquant.solvers.blocks import Block, RowSource

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_JOBS = 128
_job = threading.local()


class Query(NamedTuple):
    """A task for each block. `merge` joins a list of results, its own included, into one."""

    task: Callable[[Block], Any]
    merge: Callable[[list[Any]], Any]
    shrinks: bool  # Whether merging saves space, and so is best done near the data.


class StoredRows(ABC):
    """Rows that are read afresh for each pass. Any `sample` of them saves a fit one pass."""

    sample: Block | None = None

    @abstractmethod
    def answer(self, queries: Sequence[Query]) -> list[Any]:
        """Answer all the queries in one pass."""

    def map(self, task: Callable[[Block], Result]) -> list[Result]:
        return self.ask([Query(lambda block: [task(block)], chained, shrinks=False)])[0]

    def ask(self, queries: Sequence[Query]) -> list[Any]:
        """`answer`, in a pass that is shared with the other jobs if this thread runs one."""
        wait_for = getattr(_job, "wait_for", self.answer)
        return wait_for(queries)


class ChangedRows(StoredRows):
    """Stored rows, with each block changed on its way to the tasks."""

    def __init__(self, rows: StoredRows, change: Callable[[Block], Block]) -> None:
        self.rows, self.change = rows, change

    def answer(self, queries: Sequence[Query]) -> list[Any]:
        # A shared pass is made over the rows as they are stored, so the change goes with the task.
        tasks = [partial(_after, self.change, query.task) for query in queries]
        return self.rows.ask([q._replace(task=t) for q, t in zip(queries, tasks, strict=True)])

    ask = answer


def reduce_rows(
    rows: RowSource, task: Callable[[Block], Result], merge: Callable[[list[Result]], Result]
) -> Result:
    """merge(rows.map(task)), without holding the results of all stored blocks at once."""
    if isinstance(rows, StoredRows):
        return rows.ask([Query(task, merge, shrinks=True)])[0]
    return merge(rows.map(task))


def in_step(
    rows: RowSource, job: Callable[[Item], Result], items: Sequence[Item], at_once: int
) -> list[Result]:
    """[job(item) for item in items], where the jobs' k-th passes over stored rows are one pass."""
    if not isinstance(rows, StoredRows) or len(items) == 1:
        return [job(item) for item in items]
    while isinstance(rows, ChangedRows):  # The jobs' queries bring their own changes.
        rows = rows.rows
    size = min(at_once, _MOST_JOBS)
    groups = (items[i : i + size] for i in range(0, len(items), size))
    return chained([_together(rows, job, group) for group in groups])


def _together(
    rows: StoredRows, job: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Each job waits in a thread of its own, while the caller's thread makes the passes.

    The jobs take turns between passes, so that only one holds its work arrays at a time.
    """
    inbox: SimpleQueue[tuple[Sequence[Query], Future[Any]] | None] = SimpleQueue()
    turn = threading.Lock()

    def wait_for(queries: Sequence[Query]) -> list[Any]:
        reply: Future[Any] = Future()
        inbox.put((queries, reply))
        turn.release()
        try:
            return reply.result()
        finally:
            turn.acquire()

    def run(item: Item) -> Result:
        _job.wait_for = wait_for
        try:
            with turn:
                return job(item)
        finally:
            inbox.put(None)

    pool = ThreadPoolExecutor(len(items))
    results = [pool.submit(run, item) for item in items]
    running, waiting = len(items), []
    try:
        while running:
            if (message := inbox.get()) is None:
                running -= 1
            else:
                waiting.append(message)
            if waiting and len(waiting) == running:
                answers = rows.ask(chained([list(queries) for queries, _ in waiting]))
                while waiting:
                    queries, reply = waiting.pop()
                    reply.set_result([answers.pop() for _ in queries][::-1])
    finally:  # After an error or Ctrl-C, no job may be left waiting.
        for _, reply in waiting:
            reply.cancel()
        while running:
            if (message := inbox.get()) is None:
                running -= 1
            else:
                message[1].cancel()
        pool.shutdown()
    return [result.result() for result in results]


def chained(lists: list[list[Result]]) -> list[Result]:
    return list(chain.from_iterable(lists))


def _after(change: Callable[[Block], Block], task: Callable[[Block], Any], block: Block) -> Any:
    return task(change(block))

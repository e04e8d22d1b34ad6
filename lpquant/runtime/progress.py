"""A progress line for work that turns out to be long, on a terminal or in a notebook only."""

import threading
from time import monotonic
from typing import Any

PATIENCE_SECONDS = 2.0

_state = threading.local()


class Progress:
    """A context around work that may be long. Inside another one, it shows nothing of its own.

    Examples
    --------
    >>> with Progress("Resampling", total=3) as progress:
    ...     for draw in range(3):
    ...         progress.advance()
    """

    __slots__ = ("_display", "_due", "done", "label", "total")

    def __init__(self, label: str, total: float | None = None) -> None:
        self.label, self.total, self.done = label, total, 0.0
        self._due = monotonic() + PATIENCE_SECONDS
        self._display: Any = None

    def __enter__(self) -> "Progress":
        if getattr(_state, "outermost", None) is None and _is_callers_thread():
            _state.outermost = self
        return self

    def __exit__(self, *_: object) -> None:
        if getattr(_state, "outermost", None) is self:
            _state.outermost = None
            if self._display is not None:
                self._display.stop()

    def advance(self, amount: float = 1.0) -> None:
        """Count finished work. Any thread may call this."""
        self.done += amount
        pulse()

    def _refresh(self) -> None:
        if monotonic() >= self._due:
            self._due = float("inf")
            self._display = _start_display(self.label, self.total)
        if self._display is not None:
            (line,) = self._display.task_ids
            self._display.update(
                line, description=self.label, total=self.total, completed=self.done
            )


def report_stage(label: str, done: float, total: float) -> None:
    """Let the progress line show one stage of work whose whole length is not known."""
    progress = getattr(_state, "outermost", None)
    if progress is not None:
        progress.label, progress.done, progress.total = label, done, total
        progress._refresh()
        if progress._display is not None:
            progress._display.tasks[0].finished_time = None  # The clock runs on between stages.


def pulse() -> None:
    """Let the progress line appear or move. Long loops call this now and then."""
    progress = getattr(_state, "outermost", None)
    if progress is not None:
        progress._refresh()


def _is_callers_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _start_display(label: str, total: float | None) -> Any:
    import sys

    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not (console.is_jupyter or (sys.stderr is not None and sys.stderr.isatty())):
        return None
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
    )
    display.add_task(label, total=total)
    display.tasks[0].start_time = display.get_time() - PATIENCE_SECONDS
    display.start()
    return display

"""Run the user's Rscript on a script of ours, and explain what goes wrong."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from time import monotonic

from lpquant.errors import LpquantError
from lpquant.runtime.progress import pulse

_SCRIPT = Path(__file__).with_name("quantreg.R")
_NO_QUANTREG = 3  # The script's exit status for it.
_LAST_CHARACTERS = 600


class RError(LpquantError):
    """R is missing, lacks quantreg, failed or did not finish."""


def find_rscript(rscript: str | os.PathLike[str] | None) -> str:
    """The program's path. A folder stands for the Rscript in it, or in its bin."""
    name = os.path.expanduser("Rscript" if rscript is None else rscript)
    found = shutil.which(name)
    if os.path.isdir(name):
        found = shutil.which("Rscript", path=os.pathsep.join([name, os.path.join(name, "bin")]))
    if found is None:
        cause = "Rscript is not on PATH" if rscript is None else f"'{name}' is not a program"
        raise RError(
            f"R was not found: {cause}. Install R and its quantreg package, or give the path of "
            "Rscript as rscript= (--rscript on the command line)."
        )
    return found


def run_script(rscript: str, folder: Path, timeout: float) -> str:
    """Run the script on the request in `folder`, and return the end of what R printed."""
    # A file, since a pipe that R's own children hold open could keep us waiting.
    with (folder / "log").open("wb") as log:
        try:
            process = subprocess.Popen(
                [rscript, _SCRIPT, folder], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        except OSError as error:
            raise RError(f"R could not be started from '{rscript}': {error.strerror}.") from error
        try:
            status = _wait(process, timeout)
        except subprocess.TimeoutExpired:
            raise RError(
                f"R did not finish within {timeout:g} seconds and was stopped. Allow it more time "
                "with timeout= (--timeout on the command line), or check a sample of the rows."
            ) from None
        finally:
            _stop(process)
    printed = " ".join((folder / "log").read_text("utf-8", "replace")[-_LAST_CHARACTERS:].split())
    if status == _NO_QUANTREG and "quantreg" in printed:
        raise RError(
            f"The R at '{rscript}' cannot load quantreg. Install it in R with "
            f'install.packages("quantreg"). R said: {printed}'
        )
    if status:
        raise RError(f"R failed with exit status {status}: {printed or 'it gave no reason.'}")
    return printed


def _wait(process: subprocess.Popen[bytes], timeout: float) -> int:
    """Wait in short spells, so that the progress line can appear."""
    deadline = monotonic() + timeout
    while deadline - monotonic() > 1.0:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(1.0)
        pulse()
    return process.wait(deadline - monotonic())


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End a run that is still going, with the processes that it started."""
    if process.poll() is not None:
        return
    import psutil

    children = []
    with suppress(psutil.Error):
        children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    for child in children:
        with suppress(psutil.Error):
            child.kill()
    process.wait()

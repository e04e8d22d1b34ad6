"""The shell examples of the README, the command line's page and --help run as they are written."""

import re
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lpquant.cli import check, compare, fit, predict

ROOT = Path(__file__).parents[2]
TEXT = "".join((ROOT / page).read_text("utf-8") for page in ("README.md", "docs/command-line.md"))
SHELL = "".join(re.findall(r"^```sh\n(.*?)^```", TEXT, re.DOTALL | re.MULTILINE))
SHELL += "".join(textwrap.dedent(command.EXAMPLES) for command in (fit, predict, compare, check))
LINES = re.findall(r"^lpquant ([^>#\n]*)", SHELL.replace("\\\n", ""), re.MULTILINE)


@pytest.mark.parametrize("line", dict.fromkeys(LINES))
def test_an_example_succeeds(run, line):
    if "--with-r" in line and shutil.which("Rscript") is None:
        pytest.skip("needs R")
    rng = np.random.default_rng(0)
    wages = {"wage": rng.lognormal(size=301), "education": rng.uniform(8, 20, 301)}
    wages |= {"region": rng.choice(["north", "south"], 301), "firm": rng.integers(40, size=301)}
    pd.DataFrame(wages).to_csv("wages.csv", index=False)
    if line.startswith("predict"):
        run(next(other for other in LINES if f"--save {line.split()[1]}" in other))
    result = run(line)
    assert result.status == 0, result.err
    output = re.search(r"--output (\S+)", line)
    written = Path(output[1]).read_text("utf-8") if output else result.out
    assert ("estimate" if line.startswith("predict") else "(Intercept)") in written

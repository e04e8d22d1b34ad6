import errno
import io
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest

import lpquant as lq

FIT = "fit engel 'foodexp ~ income'"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit engel", "FORMULA"),
        ("fir engel y~x", "fir"),
        ("fit missing.csv y~x", "no file 'missing.csv'"),
        ("fit engel 'foodexp ~ incme'", "'income'"),
        (f"{FIT} --tau 90", "use 0.9"),
        (f"{FIT} --tau half", "--tau 'half'"),
        (f"{FIT} --tau 0.1:0.9:1e-9", "range"),
        (f"{FIT} --tau nan", "between 0 and 1"),
        (f"{FIT} --format yaml", "yaml"),
        (f"{FIT} --solver fast", "solver"),
        (f"{FIT} --se magic", "magic"),
        (f"{FIT} --level 95", "level"),
        (f"{FIT} --seed 0", "seed applies"),
        (f"{FIT} --sep ';'", "--sep does not apply"),
        (f"{FIT} --plot out.bmp", ".png"),
        (f"{FIT} --plot-x income", "--plot-x does not apply"),
        (f"{FIT} --stars", "--stars does not apply"),
        (f"{FIT} --omit income", "--omit does not apply"),
        (f"{FIT} --term income --plot a.png --plot-kind fitted", "--term does not apply"),
        (f"{FIT} --paper --term age", "no term 'age'"),
        (f"{FIT} --by income --plot a.png --plot-x income", "--plot-x does not apply"),
        (f"{FIT} --scheduler tcp://127.0.0.1:1", "--scheduler does not apply"),
        (f"{FIT} --output a.xlsx", "or give --format"),
        (f"{FIT} --output no/a.csv", "no folder"),
        (f"{FIT} --output a.json --save ./a.json", "also reads or writes"),
        (f"{FIT} --subset 'income >'", "cannot be read"),
        (f"{FIT} --at income=1", "--at does not apply"),
        (f"{FIT} --margins income --at income", "COLUMN=VALUE"),
        (f"{FIT} --equal-slopes", "several quantiles"),
        (f"{FIT} --test income --margins income -f csv", "one table"),
        (f"{FIT} --by income --save a.json", "--save does not apply"),
        ("predict none.json engel", "none.json"),
        ("predict none.json engel --level 0.9", "--level does not apply"),
        ("compare engel 'foodexp ~ income' --weights w", "'w'"),
        ("check engel 'foodexp ~ income'", "--coef"),
        ("check engel 'foodexp ~ income' --coef 1,2 --se iid", "--se does not apply"),
    ],
)
def test_an_error_is_one_line(run, line, message):
    result = run(line)
    assert (result.status, result.out) == (2, "")
    assert result.err.count("\n") == 1
    assert message in result.err


def test_a_bad_value_is_named_by_its_row_in_the_file(run):
    Path("data.csv").write_text("y,x\n1,1\n2,inf\n3,4\n")
    assert "row 3" in run("fit data.csv y~x").err


def test_a_full_disk_is_one_line(run):
    with patch("sys.stdout") as stdout:
        stdout.write.side_effect = OSError(errno.ENOSPC, "No space left on device")
        result = run(FIT)
    assert result.status == 2
    assert result.err == "lpquant: error: Cannot write the result: No space left on device.\n"


@pytest.mark.parametrize("command", ["fit", "compare"])
def test_the_plot_is_written_though_the_pipe_has_closed(run, command):
    with patch("sys.stdout") as stdout, patch("sys.stderr"), pytest.raises(SystemExit):  # noqa: PT012
        stdout.write.side_effect = BrokenPipeError(errno.EPIPE, "Broken pipe")
        run(f"{command} simulated_line y~x --plot out.png")
    assert Path("out.png").stat().st_size > 10_000


@pytest.mark.parametrize("line", ["fit a.csv", "fit .", "compare a.csv", "check --coef 1,2 a.csv"])
def test_no_header(run, line):
    Path("a.csv").write_text("".join(f"{x},{1 + 2 * x + (x == 4)}\n" for x in range(9)))
    result = run(f"{line} V2~V1 --no-header --format csv")
    assert (result.status, "V1" in result.out) == (0, True)


def test_version_and_help(run):
    assert run("--version").out == f"lpquant {lq.__version__}\n"
    assert all(command in run("").out for command in ("fit", "predict", "compare", "check"))
    sections = run("fit --help").out.split("\n\n")
    (errors,) = (text for text in sections if text.startswith("Standard errors:"))
    assert all(word in errors for word in ("--cluster", "pooled", "wxy"))
    assert sections[-1].startswith("Examples:")


def test_compare(run):
    result = run("compare simulated_line y~x -f csv --plot out.png")
    table = pd.read_csv(io.StringIO(result.out), index_col=["tau", "method"])
    assert len(table) == 9
    assert table.loc[(0.9, "lp"), "x"] == pytest.approx(1.96573721210643, rel=1e-12)
    assert Path("out.png").stat().st_size > 10_000


def test_a_plain_fit_loads_no_heavy_library_and_writes_utf_8_to_a_pipe():
    script = (
        "import sys; from lpquant.cli import main; main(sys.argv[1:]);"
        "print(sorted({'cvxpy', 'matplotlib', 'scipy.stats', 'dask', 'sklearn'} & {*sys.modules}))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "fit", "engel", "foodexp ~ income", "--paper"],
        capture_output=True,
        encoding="utf-8",
        check=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert "0.5602" in done.stdout
    assert "τ" in done.stdout
    assert done.stdout.endswith("[]\n")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_ends_a_native_call_that_never_checks_for_it():
    script = (
        "import hashlib; from lpquant import cli\n"
        "def endless(*_, **__):\n"
        "    print(flush=True); hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)\n"
        "cli.app = endless; cli.main()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()

"""Feed lpquant seeded, damaged formulas, files, coefficients, hypotheses, subsets and saved models.

Each must give a result or one of lpquant's own errors, within caps on time and memory, and with
no warning. A sound table in any dialect must give its own values, or an error.

    python -m benchmarks.fuzz_inputs --cases 10000 --seed 0
"""

import faulthandler
import gzip
import io
import json
import pickle
import resource
import tempfile
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import pandas as pd
import typer

from lpquant import check, load, nlrq, read_table, rq, rq_by
from lpquant.data import model_files
from lpquant.design import build_design, factor_columns, formula_columns, has_dot
from lpquant.design.functions import FUNCTIONS, OPERATORS
from lpquant.errors import FileError, LpquantError

SLOW_SECONDS, HUNG_SECONDS = 3, 60
MOST_BYTES = 3 * 2**30
ROWS = 12
DATA = pd.DataFrame(
    {
        "y": np.sin(np.arange(ROWS)),
        "x": np.linspace(-2, 3, ROWS) ** 3,
        "z": np.geomspace(1e-150, 1e150, ROWS),
        "k": np.arange(ROWS) % 4,
        "g": list("abc") * (ROWS // 3),
        "h": pd.Categorical(["no", "yes"] * (ROWS // 2), ["yes", "unused", "no"]),
        "l": np.arange(ROWS) % 5 < 2,
        "gap": np.where(np.arange(ROWS) % 3, np.arange(ROWS), np.nan),
        "day": pd.date_range("2020-01-13", periods=ROWS),
        "net income": pd.array(range(ROWS), dtype="Int64"),
    }
)
FORMULAS = (Path(__file__).parents[1] / "tests/reference/formulas.txt").read_text().splitlines()
OPERANDS = [*DATA.columns[:-1], "`net income`", ".", "0", "1", "2", "5", "0.5", "1e308", "1e999"]
OPERANDS += ["NA", "Inf", "TRUE", "T", "pi", "'a'", "''", "c(1, 3)", "c('a', 'b')", "1:3", "[0]"]
KEYWORDS = ["", "", "", "", "df=", "knots=", "levels=", "labels=", "raw=", "degree=", "Boundary="]
DEBRIS = [*OPERANDS, *OPERATORS, *"()[]{}~,!=#$%`'\"\\\n\0 é²٣\ud800", "::", "lambda", "(" * 60]
CELLS = ["", " ", "NA", ".", "#N/A", "oops", "Total", "1,234", "1.234", "1.234,5", "12%", "(3)"]
CELLS += ["$5", "1e999", "-inf", "9" * 30, "9" * 400, "TRUE", "01/02/2024", "0001-01-01", "٣", "é"]
CELLS += ["2024-01-01T00:00+01:00", '"', '"a\nb"', "\r", "\n", "\t", ";", ",", "\ufeff", "y", "x"]
COEFFICIENTS = ["0.1, 0.02", "(Intercept)=0.1, x=0.02", '"";"x"\n"(Intercept)";0,1\n"x";0,02\n']
COEFFICIENTS += ['"","tau= 0.25","tau= 0.50"\n"(Intercept)",-0.5,0.1\n"x",0.01,0.02\n']
COEFFICIENTS += ["tau,term,estimate\n0.5,(Intercept),0.1\n0.5,x,0.02\n"]
HYPOTHESES = ["x = 0", "gb = gc", "g", "x[0.75] - x[0.25]", "exp(x) / (1 - gb)^2", "2 * x + gb = 1"]
SUBSETS = ["x > 0 & g == 'a'", "g %in% c('a', 'b') | !l", "!is.na(gap)", "day >= '2020-01-15'"]
TERMS = ["y ~ qss(x, lambda = 1)", "y ~ qss(x, constraint = 'I', by = h) + h", "y ~ ps(x) + g"]
TERMS += ["y ~ lag(x, 1:2)", "diff(y) ~ lead(x, 1) + lag(g)", "y ~ x | g + h", "y ~ x | g^h"]
CALLS = ["qss({})", "ps({})", "qss(x, lambda = {})", "ps(x, lambda = {})", "qss(x, by = {})"]
CALLS += ["qss(x, constraint = {})", "ps(x, {})", "lag({})", "lag(x, {})", "diff({}, 2)", "x | {}"]
CURVES = [
    "y ~ a * exp(-b * x)",
    "y ~ a + x^2 / b",
    "y ~ SSlogis(x, a, b, c)",
    "log(k + 1) ~ a + b * x",
]
SAVED = sorted((Path(__file__).parents[1] / "tests/reference/saved").glob("*.json"))
SAVED = [path for path in SAVED if path.stem != "predictions"]
MEMBERS = [None, True, -1, 0, 2, 0.5, 1e308, 10**9, 10**400, "", "x"]
MEMBERS += [[], {}, [[]], [1], ["x"], [None]]


def expression(random: Random, depth: int) -> str:
    inner = partial(expression, random, depth - 1)
    match random.randrange(5) if depth else 0:
        case 0:
            return random.choice(OPERANDS)
        case 1:
            return f"{inner()} {random.choice(list(OPERATORS))} {inner()}"
        case 2:
            return random.choice(["({})", "-{}", "!{}", "I({})"]).format(inner())
    options = [random.choice(KEYWORDS) + inner() for _ in range(random.randrange(3))]
    return f"{random.choice(list(FUNCTIONS))}({', '.join([inner(), *options])})"


def damaged(random: Random, whole: Any, debris: list[Any]) -> Any:
    """Overwrite, insert or delete a few short stretches of text or bytes."""
    for _ in range(random.randrange(4)):
        start = random.randrange(len(whole) + 1)
        patch = random.choice(debris) * random.choice([0, 1, 1, 1, 2])
        whole = whole[:start] + patch + whole[start + random.randrange(4) :]
    return whole


def formula_case(random: Random) -> partial[None]:
    if random.random() < 0.4:
        return partial(try_formula, damaged(random, random.choice(FORMULAS), DEBRIS))
    response = "y" if random.random() < 0.9 else expression(random, 2)
    return partial(try_formula, f"{response} ~ {expression(random, random.randint(1, 3))}")


def try_formula(formula: str) -> None:
    for question in (has_dot, formula_columns, factor_columns):
        question(formula)
    design = build_design(formula, DATA)
    assert np.isfinite(design.X).all()
    assert np.isfinite(design.y).all()
    spec = pickle.loads(pickle.dumps(design.spec))
    np.testing.assert_allclose(spec.encode(design.frame)[0], design.X, rtol=1e-9, atol=1e-12)
    rq_by(formula, DATA, "l")
    assert check(formula, DATA, rq(formula, DATA)).verdict != "not optimal"


@cache
def binary_files() -> list[bytes]:
    table, files = DATA[["y", "x", "g", "day"]], [io.BytesIO() for _ in range(3)]
    table.to_excel(files[0], index=False)
    table.to_parquet(files[1])
    table.to_stata(files[2], time_stamp=table["day"][0], version=118)
    return [file.getvalue() for file in files] + [gzip.compress(table.to_csv().encode(), mtime=0)]


def file_case(random: Random) -> partial[None]:
    choices = {"columns": [["y"], ["y", "x"]], "labels": [["g"]], "decimal": ".,", "sep": ";, "}
    options = {key: random.choice(each) for key, each in choices.items() if random.random() < 0.2}
    if random.random() < 0.1:
        content = damaged(random, random.choice(binary_files()), [b"\0", b"\xff", b"\x7f", b"1"])
        return partial(try_file, content, {}, is_text=False)
    table = DATA.iloc[: random.randint(1, ROWS), : random.randint(1, DATA.shape[1])].astype(object)
    for _ in range(random.randrange(3)):
        rows = slice(*sorted(random.sample(range(len(table) + 1), 2)))
        table.iloc[rows, random.randrange(table.shape[1])] = random.choice(CELLS)
    text = table.to_csv(sep=random.choice(",;\t| "), index=random.random() < 0.2)
    text = text.replace(".", random.choice(".,")) if ";" in text else text
    encoding = random.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"])
    content = damaged(random, text, CELLS).encode(encoding, errors="replace")
    return partial(try_file, content, options, is_text=True)


def try_file(content: bytes, options: dict[str, Any], is_text: bool) -> None:
    try:
        frame = read_table(io.BytesIO(content), **options)
    except FileError as error:
        # read_table passes on a library's complaint about a binary file. For text that hides a bug.
        if is_text and error.__cause__ and not isinstance(error.__cause__, LpquantError):
            raise error.__cause__ from None
        raise
    build_design(f"`{frame.columns[0]}` ~ .", frame)


def dialect_case(random: Random) -> partial[None]:
    sep, mark = random.choice([",.", ";,", ";.", "\t.", "\t,", "|.", ",,"])
    group = random.choice(["", "", " ", "." if mark == "," else ","])
    rows, table, cells = random.choice([2, 5, 30, 250]), {}, {}
    for name in "yxz":
        size, places = 10.0 ** random.randrange(7), random.randrange(5)
        places = 2 if name == "x" else places  # Or nothing might show that 1.234 means 1234.
        values = [round(size * random.uniform(-0.1, 1), places) for _ in range(rows)]
        texts = [f"{v:_.{places}f}".replace(".", mark).replace("_", group) for v in values]
        table[name], cells[name] = values, texts
    table["g"] = cells["g"] = random.choices(["None", "é", "a, b", "c; d", 'e"f', "5+"], k=rows)
    gap = random.randrange(rows)
    table["z"][gap], cells["z"][gap] = np.nan, random.choice(["", "NA", ".", "#N/A"])
    text = pd.DataFrame(cells).to_csv(sep=sep, index=random.random() < 0.3, lineterminator="\n")
    header, *lines = text.splitlines()
    for _ in range(random.choice([0, 0, 3])):
        lines.insert(random.randrange(len(lines) + 1), random.choice(["", sep * 3]))
    titles = random.choice([[], [], ["Survey, 2024; final", ""], ["Table 1" + sep * 3]])
    text = random.choice(["\n", "\r\n"]).join([*titles, header, *lines, ""])
    content = text.encode(random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return partial(try_dialect, content, random.choice([None, [*"yxzg"]]), table=table)


def try_dialect(content: bytes, columns: list[str] | None, table: dict[str, Any]) -> None:
    frame = read_table(io.BytesIO(content), columns=columns)
    pd.testing.assert_frame_equal(frame, pd.DataFrame(table), check_dtype=False, check_exact=True)


def coefficient_case(random: Random) -> partial[None]:
    text = damaged(random, random.choice(COEFFICIENTS), [*CELLS, "tau", "term", "0.5", "1e-999"])
    return partial(try_coefficients, text, random.choice([None, 0.5, [0.25, 0.5]]))


def try_coefficients(text: str, tau: Any) -> None:
    str(check("y ~ x", DATA, io.StringIO(text) if "\n" in text else text, tau))


def garbled(random: Random, sound: list[str], frames: list[str]) -> str:
    """A sound text damaged, or a random expression in a frame. A few are very long or deep."""
    if random.random() < 0.5:
        return damaged(random, random.choice(sound), DEBRIS)
    inner = expression(random, random.randrange(3))
    if random.random() < 0.05:
        before, after = random.choice(
            [("(", ")"), ("-", ""), ("exp(", ")"), ("x + ", ""), ("", "^9")]
        )
        count = random.choice([30, 300, 30_000])
        inner = before * count + inner + after * count
    return random.choice(frames).format(inner)


def hypothesis_case(random: Random) -> partial[None]:
    text = garbled(random, HYPOTHESES, ["{}", "x = {}", "x[{}]", "x * ({})", "x^({}) = gb"])
    return partial(try_hypothesis, random.choice(["test", "contrast"]), text)


@cache
def summary() -> Any:
    return rq("y ~ x + g", DATA, [0.25, 0.75]).summary()


def try_hypothesis(method: str, text: str) -> None:
    str(getattr(summary(), method)(text))


def subset_case(random: Random) -> partial[None]:
    return partial(try_subset, garbled(random, SUBSETS, ["{}", "x > {}", "g %in% {}", "day < {}"]))


def try_subset(subset: str) -> None:
    str(rq("y ~ x", DATA, subset=subset))


def term_case(random: Random) -> partial[None]:
    return partial(try_terms, garbled(random, TERMS, [f"y ~ {call}" for call in CALLS]))


def try_terms(formula: str) -> None:
    is_series = any(name in formula for name in ("lag", "lead", "diff"))
    fit = rq(formula, DATA, time="day" if is_series else None)
    str(fit), fit.predict(DATA)


def curve_case(random: Random) -> partial[None]:
    return partial(try_curve, garbled(random, CURVES, ["y ~ a + b * {}", "y ~ a * ({})^b"]))


def try_curve(formula: str) -> None:
    fit = nlrq(formula, DATA, start={"a": 1, "b": 1})
    str(fit), fit.predict(DATA)


def saved_case(random: Random) -> partial[None]:
    return partial(try_saved, random.choice(SAVED).name, random.randrange(10**6))


def try_saved(name: str, seed: int) -> None:
    """Change one member and renew the checksum, as another program that writes the format might."""
    random, folder = Random(seed), SAVED[0].parent
    member = stored = {
        k: v for k, v in json.loads((folder / name).read_text()).items() if k != "sha256"
    }
    while (
        isinstance(member, dict | list) and member and (member is stored or random.random() < 0.8)
    ):
        parent = member
        key = random.choice([*parent] if isinstance(parent, dict) else range(len(parent)))
        member = parent[key]
    is_text = isinstance(member, str) and random.random() < 0.5
    parent[key] = damaged(random, member, DEBRIS) if is_text else random.choice(MEMBERS)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, name)
        path.write_text(model_files.to_text(stored))
        model = load(path)
    str(model), str(model.summary())
    model.predict(pd.read_csv(folder / "rows.csv"), interval="confidence")


KINDS = [formula_case, file_case, dialect_case, coefficient_case]
KINDS += [hypothesis_case, subset_case, term_case, curve_case, saved_case]


def outcome(case: Callable[[], None]) -> str:
    faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)
    start = time.process_time()
    try:
        with warnings.catch_warnings(action="error"):
            warnings.filterwarnings("ignore", ".* is extrapolated|.*Intervals are NaN")
            case()
        result = "accepted"
    except LpquantError:
        result = "refused"
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = next((each for each in frames[::-1] if "/lpquant/" in each.filename), frames[1])
        result = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
    faulthandler.cancel_dump_traceback_later()
    return "slow" if time.process_time() - start > SLOW_SECONDS else result


def main(cases: int = 10_000, seed: int = 0, only: str = "") -> None:
    """Try so many formulas and a fifth as many of each other kind. Print each shortest failure.

    `only` names some kinds, as in "subset,saved".
    """
    rq_by("y ~ x", DATA, "l")  # Compiles the solvers, which is no case's fault.
    for formula in TERMS:
        outcome(partial(try_terms, formula))
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    counts: Counter[str] = Counter()
    failures: dict[str, str] = {}
    for make in (kind for kind in KINDS if kind.__name__.startswith(tuple(only.split(",")))):
        random = Random(seed)
        for _ in range(cases if make is formula_case else cases // 5):
            case = make(random)
            counts[result := f"{make.__name__}: {outcome(case)}"] += 1
            if not result.endswith(("accepted", "refused")):
                given = ascii(case.args)
                failures[result] = min(failures.get(result, given), given, key=len)
    for result, count in sorted(counts.items()):
        print(f"{count:8,}  {result}  {failures.get(result, '')[:300]}")
    raise typer.Exit(1 if failures else 0)


if __name__ == "__main__":
    typer.run(main)

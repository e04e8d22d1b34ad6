"""Bad input gets one of lpquant's errors, which names the cause."""

import numpy as np
import pandas as pd
import pytest

import lpquant as lq
from benchmarks.workloads import synthetic
from lpquant.errors import CollinearError, InputError

WORK = synthetic(40, 3)
X, Y, ONES = WORK.X, WORK.y, np.ones(40)


def edited(values, where, value):
    values = values.copy()
    values[where] = value
    return values


BAD = {
    "NaN in X": ({"X": edited(X, (17, 2), np.nan)}, ["NaN|nan|missing", "17"]),
    "infinity in X": ({"X": edited(X, (17, 2), -np.inf)}, ["inf", "17"]),
    "NaN in y": ({"y": edited(Y, 17, np.nan)}, [r"\by\b", "17"]),
    "infinity in y": ({"y": edited(Y, 17, np.inf)}, [r"\by\b", "inf", "17"]),
    "negative weight": ({"weights": edited(ONES, 17, -1)}, ["weight", "negative", "17"]),
    "NaN weight": ({"weights": edited(ONES, 17, np.nan)}, ["weight", "17"]),
    "infinite weight": ({"weights": edited(ONES, 17, np.inf)}, ["weight", "17"]),
    "all weights zero": ({"weights": 0 * ONES}, ["weight"]),
    "short weights": ({"weights": ONES[:39]}, ["weights", "39", "40"]),
    "short y": ({"y": Y[:39]}, ["39", "40"]),
    "two responses": ({"y": np.column_stack([Y, Y])}, [r"\by\b"]),
    "X of three dimensions": ({"X": X[:, :, None]}, [r"\bX\b"]),
    "too few rows": ({"X": X[:2], "y": Y[:2]}, ["rows", r"\b2\b", "3 coefficients"]),
    "no rows": ({"X": X[:0], "y": Y[:0]}, ["rows"]),
    "no columns": ({"X": X[:, :0]}, ["column"]),
    "text": ({"y": ["high"] * 40}, [r"\by\b", "num"]),
    "complex": ({"y": Y + 1j}, [r"\by\b"]),
    "masked": ({"y": np.ma.masked_array(Y, np.arange(40) == 17)}, [r"\by\b"]),
    "tau as a percentage": ({"tau": 90}, ["tau", "90", r"0\.9\b"]),
    "tau 0": ({"tau": 0}, ["tau"]),
    "tau 1": ({"tau": [0.5, 1]}, ["tau"]),
    "tau NaN": ({"tau": np.nan}, ["tau"]),
    "no tau": ({"tau": []}, ["tau"]),
    "tau as a word": ({"tau": "median"}, ["tau"]),
    "unknown solver": ({"solver": "fn"}, ["fn", "simplex", "cvxpy"]),
}


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
@pytest.mark.parametrize("case", BAD)
def test_bad_arrays(case, solver):
    change, patterns = BAD[case]
    with pytest.raises(InputError) as raised:
        lq.rq_fit(**{"X": X, "y": Y, "solver": solver} | change)
    for pattern in patterns:
        raised.match(pattern)


@pytest.mark.parametrize("case", ["NaN in y", "negative weight", "short y", "tau as a percentage"])
def test_linear_program_checks_its_input(case):
    change, patterns = BAD[case]
    with pytest.raises(InputError, match=patterns[0]):
        lq.linear_program(**{"X": X, "y": Y, "tau": 0.5} | change)


@pytest.mark.parametrize("y", [[], [1, np.nan], [[1, 2], [3, 4]]])
def test_quantile_checks_its_input(y):
    with pytest.raises(InputError):
        lq.quantile(y)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_redundant_column_is_named_with_those_it_depends_on(unit):
    data = pd.DataFrame({"y": Y, "rent": X[:, 1], "age": np.arange(40), "food": X[:, 2]})
    data["total"] = (data["rent"] + 0.3 * data["food"]) * unit
    with pytest.raises(CollinearError, match=r"total.*rent.*food") as raised:
        lq.rq("y ~ rent + age + food + total", data)
    assert "age" not in str(raised.value)


@pytest.mark.parametrize("column", [0 * ONES, 7 * ONES, X[:, 1]], ids=["zero", "constant", "copy"])
def test_collinear_arrays(column):
    with pytest.raises(CollinearError):
        lq.rq_fit(np.column_stack([X, column]), Y)


def test_a_level_whose_rows_all_have_weight_zero():
    level = np.arange(40) < 5
    with pytest.raises(CollinearError):
        lq.rq_fit(np.column_stack([X, level]), Y, weights=1.0 - level)


def test_infinity_in_a_frame_is_named_by_column_and_row():
    data = pd.DataFrame({"wage": edited(Y, 17, np.inf), "x": X[:, 1]})
    with pytest.raises(InputError, match=r"wage.*17"):
        lq.rq("wage ~ x", data)


def test_a_bad_value_deep_in_a_large_array_is_found():
    work = synthetic(300_000, 3)
    work.X[234_567, 1] = np.nan
    with pytest.raises(InputError, match=r"234,?567"):
        lq.rq_fit(work.X, work.y)


@pytest.mark.parametrize("option", ["tau", "solver", "constraints", "lasso", "noncrossing"])
@pytest.mark.parametrize("value", [10**400, np.array(-1.0), np.ones((2, 2)), pd.NA, [[1], [1, 2]]])
def test_options_of_the_wrong_type(option, value):
    with pytest.raises(lq.InputError, match=option):
        lq.rq("foodexp ~ income", lq.datasets.engel(), **{option: value})

"""Each pair of features does what the table of docs/combinations.md says.

A pair that works must agree with the same model made by hand: dummies, hinges, repeated rows, a
filtered frame and a shifted column, given to SciPy's LP solver or to the estimator on its own.
"""

from itertools import combinations
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import lpquant as lq

UNITS, TIMES = 12, 14
TAUS = [0.413, 0.437]  # So near that separate fits cross.
LASSO, LAMBDA, KNOTS = 9.0, 3.0, [1, 2, 3]
ESTIMATORS = {"crq", "nlrq", "mmqr"}
OPTIONS = {
    "constraints": {"constraints": "v <= 0.5"},
    "lasso": {"lasso": {"v": LASSO}},
    "noncrossing": {"noncrossing": True},
    "weights": {"weights": "w"},
    "frequencies": {"frequencies": "f"},
    "subset": {"subset": "keep > 0.2"},
    "lags": {"time": "t", "unit": "id"},
}
# These have standard errors of their own, which the model made by hand does not share.
OWN_ERRORS = {"absorbed", "smooths", "lags"}


def table():
    """What the page says of each pair, whichever way round it is looked up."""
    page = (Path(__file__).parents[1] / "docs/combinations.md").read_text("utf-8")
    lines = [line for line in page.lower().splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines)
    said = {(row[0], name): row[k] for row in rows for k, name in enumerate(header)}
    pairs = [pair for pair in combinations([row[0] for row in rows], 2) if pair[0] in header]
    assert all(said.get((a, b), said[b, a]) == said[b, a] for a, b in pairs)
    return {f"{a} {b}": said[b, a] for a, b in pairs if said[b, a] != "–"}


def panel():
    rng, n = np.random.default_rng(0), UNITS * TIMES
    unit = np.arange(n) // TIMES
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "v", "u"])
    data = data.assign(id=unit, t=np.arange(n) % TIMES, g=unit % 2, z=rng.integers(5, size=n))
    data = data.assign(w=rng.uniform(0.5, 2, n), f=rng.integers(1, 4, n), keep=rng.random(n))
    data["y"] = data.x + data.v * (1 + data.g) + np.sin(data.z) + unit / 9 + rng.normal(size=n)
    return data.assign(seen=rng.random(n) < 0.85).sample(frac=1, random_state=0)


def by_hand(pair):
    """The rows, and the columns, that stand for the features."""
    data, columns = panel(), ["x", "v"]
    if "lags" in pair:
        past = data.sort_values("t").groupby("id").u.shift()
        data, columns = data.assign(past=past).dropna(), [*columns, "past"]
    if "subset" in pair:
        data = data[data.keep > 0.2]
    if "groups" in pair:
        data = data[data.g == 1]
    if "frequencies" in pair:
        data = data.loc[data.index.repeat(data.f)]
    made = {}
    if "absorbed" in pair:
        made |= {f"id{k}": 1.0 * (data.id == k) for k in data.id.unique()[1:]}
    if "smooths" in pair:
        made |= {"line": data.z} | {f"hinge{k}": (data.z - k).clip(lower=0) for k in KNOTS}
    return data.assign(**made).reset_index(drop=True), [*columns, *made]


def plain_lp(pair):
    """The slope of x at each tau. The unknowns are b⁺, b⁻, r⁺ and r⁻ for one tau after another."""
    data, columns = by_hand(pair)
    X, one = data[columns].assign(intercept=1.0).to_numpy(), np.eye(len(data))
    weights = data.w.to_numpy() if "weights" in pair else np.ones(len(data))
    sizes = {"v": LASSO * ("lasso" in pair)} | {f"hinge{k}": LAMBDA for k in KNOTS}
    penalty = np.array([sizes.get(name, 0.0) / 2 for name in [*columns, "intercept"]])
    p = X.shape[1]
    coef = np.hstack([np.eye(p), -np.eye(p), np.zeros((p, 2 * len(data)))])
    limits = [np.kron(np.eye(2), coef[1]) * ("constraints" in pair)]
    ordered = X
    if "smooths" in pair:  # Curves are in order at each row, wherever its z is moved.
        curve = np.unique(X[:, 2:], axis=0)
        ordered = np.array([[*row, *point] for row in X[:, :2] for point in curve])
    limits += [np.kron([1, -1], ordered @ coef) * ("noncrossing" in pair)]
    solution = linprog(
        np.concatenate(
            [[*penalty, *penalty, *tau * weights, *(1 - tau) * weights] for tau in TAUS]
        ),
        np.vstack(limits),
        [0.5, 0.5, *np.zeros(len(ordered))],
        np.kron(np.eye(2), np.hstack([X, -X, one, -one])),
        np.tile(data.y, 2),
    )
    return solution.x.reshape(2, -1) @ coef[0]


def fit(pair, terms, data, bar="", **options):
    if "nlrq" in pair:
        names = ["x_", *(f"b{k}" for k in range(1, len(terms)))]
        curve = " + ".join(f"{name} * {term}" for name, term in zip(names, terms, strict=True))
        start = dict.fromkeys(["a", *names], 1.0)
        formula, options = f"y ~ a + {curve}{bar}", options | {"start": start}
    else:
        formula = f"{'Surv(y, seen)' if 'crq' in pair else 'y'} ~ {' + '.join(terms)}{bar}"
    if "groups" in pair:
        return lq.rq_by(formula, data, "g", TAUS, **options)
    return getattr(lq, min(ESTIMATORS & pair, default="rq"))(formula, data, TAUS, **options)


def slopes(tidy):
    return tidy[tidy.term.isin(["x", "x_"])].reindex(columns=["estimate", "std_error"]).to_numpy().T


def errors_of(pair):
    few = {"draws": 3} if pair & {"crq", "nlrq"} and "groups" not in pair else {}
    return few | ({"cluster": "id"} if "clusters" in pair else {})


def together(pair, folder):
    """The slope of x at each tau, and its standard errors, from the features themselves."""
    terms = ["x", "v"] + ["lag(u)"] * ("lags" in pair)
    terms += [f"qss(z, lambda = {LAMBDA})"] * ("smooths" in pair)
    options = {key: value for name in pair for key, value in OPTIONS.get(name, {}).items()}
    errors = errors_of(pair)
    data = dd.from_pandas(panel(), npartitions=2) if "dask" in pair else panel()
    bar = " | id" * ("absorbed" in pair)
    if "groups" in pair:
        tidy = fit(pair, terms, data, bar, **options, **errors, level=0.95)
        assert tidy.error.isna().all(), tidy.error.dropna().iloc[0]
        return slopes(tidy[tidy.g == 1])
    fits = fit(pair, terms, data, bar, **options)
    if "saving" in pair:
        fits.save(folder / "model.json", **errors)
        loaded = lq.load(folder / "model.json")
        np.testing.assert_allclose(loaded.predict(panel()), fits.predict(panel()), atol=1e-9)
        found = slopes(loaded.summary().tidy())
        np.testing.assert_allclose(found, slopes(fits.summary(**errors).tidy()))
        return found
    return slopes(fits.summary(**errors).tidy())


@pytest.mark.parametrize(("names", "said"), table().items())
def test_pair(names, said, tmp_path):
    pair = set(names.split())
    if said == "no":
        with pytest.raises(
            lq.InputError, match=r"(?i)only|not (apply|go|take)|no argument|memory|repeat|load"
        ):
            together(pair, tmp_path)
        return
    estimates, errors = together(pair, tmp_path)
    data, columns = by_hand(pair)
    options = OPTIONS["weights"] if "weights" in pair else {}
    alone = fit(pair - {"groups"}, columns, data, **options)
    expected = slopes(alone.summary(**errors_of(pair)).tidy())
    np.testing.assert_allclose(
        estimates, expected[0] if pair & ESTIMATORS else plain_lp(pair), 1e-7
    )

    assert said == ("yes" if np.isfinite(errors).all() else "fit")
    if said == "yes" and not pair & OWN_ERRORS:
        np.testing.assert_allclose(errors, expected[1], 1e-5)
    if said == "yes" and "clusters" in pair and not pair & {"absorbed", "lags"}:  # Their default.
        assert not np.allclose(errors, together(pair - {"clusters"}, tmp_path)[1])

"""A saved model opens as it was, holds no row, and a damaged one is refused."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpquant as lq
from lpquant.data import model_files
from tests.reference.saved.write import HERE, models, predicted, sample

DATA = sample()
RECORDED = json.loads((HERE / "predictions.json").read_text())


@pytest.fixture(scope="module")
def fits():
    return models(DATA)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize("name", RECORDED)
def test_files_of_earlier_releases_open(name):
    model, rows = lq.load(HERE / f"{name}.json"), pd.read_csv(HERE / "rows.csv")
    errors = np.size(RECORDED[name]) > len(rows) * len(model.coefs)
    assert_allclose(predicted(model, rows, errors), RECORDED[name], rtol=1e-10)
    assert model.model.terms[-1] in repr(model)


@pytest.mark.parametrize("name", RECORDED)
def test_a_model_comes_back_as_it_was(name, fits, path):
    fit, options = fits[name]
    fit.save(path, **options)
    lq.load(path).save(path)
    model = lq.load(path)
    assert model.coef.equals(fit.coef)
    assert model.predict(DATA).equals(fit.predict(DATA))
    if options.get("errors", True):
        found, expected = model.summary(level=0.9), fit.summary(level=0.9, **options)
        pd.testing.assert_frame_equal(found.table, expected.table, rtol=1e-9)
        pd.testing.assert_frame_equal(found.cov, expected.cov, rtol=1e-9, atol=1e-14)
        assert found.heading == expected.heading
        assert str(lq.regression_table(model, ols=False).body) == str(
            lq.regression_table(fit, ols=False, **options).body
        )


def test_a_summary_saves_its_own_errors(fits, path):
    summary = fits["bootstrap"][0].summary("boot", seed=3, draws=30)
    summary.save(path)
    model = lq.load(path)
    assert_allclose(model.summary("boot").table, summary.table)
    assert_allclose(model[0.75].summary().table, summary.table.loc[0.75])
    for options in ({"se": "nid"}, {"cluster": "firm"}, {"draws": 10}):
        with pytest.raises(lq.InputError, match="saved"):
            model.summary(**options)
    with pytest.raises(lq.InputError, match="a saved model has none"):
        model.predict()


def test_a_fit_on_partitions_is_saved(path):
    dd = pytest.importorskip("dask.dataframe")
    fit = lq.rq("y ~ x + g", dd.from_pandas(DATA, npartitions=2), [0.3, 0.6])
    fit.save(path)
    assert_allclose(predicted(lq.load(path), DATA), predicted(fit, DATA))


def test_the_file_does_not_grow_with_clusters_or_hold_a_value(path):
    lq.rq("y ~ x + z", DATA).save(path, cluster=np.arange(len(DATA)) // 2)
    factor = np.array(json.loads(path.read_text())["covariance"]["fits"][0]["factor"])
    assert factor.shape == (3, 3)
    assert not np.tril(factor, -1).any()
    assert not any(f"{value:.8f}"[:-1] in path.read_text() for value in DATA[["x", "y"]].stack())


@pytest.mark.parametrize("level", ["0 first", "last"])
def test_the_only_row_of_a_level_cannot_be_read_from_the_covariance(level, path):
    def saved(x):
        data = DATA.assign(g=[level, *DATA["g"][1:]], x=[x, *DATA["x"][1:]])
        (fit := lq.ols("y ~ x + g", data)).save(path)
        assert_allclose(predicted(lq.load(path), data[1:]), predicted(fit, data[1:]))
        with pytest.warns(RuntimeWarning, match="give the row away"):
            assert np.isnan(predicted(lq.load(path), data)[0, 1:]).all()
        own = json.loads(path.read_text())["covariance"]["fits"][0]
        root = np.array(own["factor"]) @ own["whitener"]
        return root.T @ root

    assert_allclose(saved(2.0), saved(2.5), atol=1e-12)


def test_what_is_inestimable_stays_so(path):
    fit = lq.rq("y ~ x + g", DATA.assign(g=["rare"] * 3 + ["a"] * 237), 0.9)
    fit.save(path)
    assert np.isnan(fit.summary().table.loc["grare", "std_error"])
    pd.testing.assert_frame_equal(lq.load(path).summary().table, fit.summary().table)


def test_an_estimator_that_has_not_said_how_refuses(fits, path):
    plain = fits["rq"][0]

    class Heir(lq.QuantileFit):
        predict_rows = staticmethod(lambda X, coefs: np.exp(X @ coefs.T))

    class Mistaken(Heir):
        saved_as = "linear"

    others = [kind(plain.model, plain.solution) for kind in (Heir, Mistaken)]
    for fit in [*others, lq.rq_process("y ~ x", DATA)]:
        with pytest.raises(lq.InputError, match="cannot be saved"):
            fit.save(path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: text.replace("0.75", "0.25"), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade lpquant"),
        (lambda text: "[1, 2]", "not a model"),
        (lambda text: "[" * 100_000, "nested too deeply"),
        (lambda text: text.replace("{}", "[" * 500 + "]" * 500), "nested too deeply"),
    ],
)
def test_damage_is_named(damage, message, path):
    path.write_text(damage((HERE / "rq.json").read_text()))
    with pytest.raises(lq.FileError, match=message):
        lq.load(path)


@pytest.mark.parametrize(
    "change",
    [
        *[{"kind": "os:getcwd"}, {"coefficients": [[1.0]]}, {"taus": [2]}, {"formula": {}}],
        *[{"rows": 1}, {"taus": [], "several": True}],
    ],
)
def test_wrong_contents_under_a_right_checksum_are_refused(change, path):
    path.write_text(model_files.to_text(model_files.read(HERE / "rq.json") | change))
    with pytest.raises(lq.FileError, match=r"cannot be loaded|newer lpquant"):
        lq.load(path)


def test_a_file_may_be_reformatted_but_not_too_large(path, monkeypatch):
    members = json.loads((HERE / "rq.json").read_text())
    path.write_text(json.dumps(members, indent=4, sort_keys=True), "utf-8-sig", newline="\r\n")
    assert lq.load(path).coef.equals(lq.load(HERE / "rq.json").coef)
    monkeypatch.setattr(model_files, "MOST_BYTES", 100)
    with pytest.raises(lq.FileError, match="the limit"):
        lq.load(path)


def test_a_failed_save_leaves_the_old_file(fits, path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    path.chmod(0o600)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(lq.FileError, match="No space left"):
            fits["rq"][0].save(path)
    assert path.read_text() == "old"
    assert list(Path(path.parent).iterdir()) == [path]
    fits["rq"][0].save(path)
    assert path.stat().st_mode & 0o777 == 0o600

"""Saving a fit, and loading it.

An estimator is saved only if its own class, not a parent, sets `saved_as` to a key of `KINDS`.
"linear" suits any whose predictions are its encoded rows times `coefs`. Another kind is a subclass
of `SavedFit` that reads what the estimator's `saved_parts` wrote. Whatever the kind, nothing is
written until the text has been read back and predicts as the fit does.
"""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from lpquant.data import model_files
from lpquant.design.stored import store_spec
from lpquant.errors import FileError, InputError, LpquantError
from lpquant.inference.covariance import Covariance
from lpquant.inference.methods import check_flag
from lpquant.results.crossings import crossing_note
from lpquant.results.protocol import Estimate, covariance_of
from lpquant.results.stored_covariance import store_covariance
from lpquant.runtime.blas import one_blas_thread

# A file chooses among these, and can name no other code. A kind that was released must stay.
KINDS = {
    "linear": "lpquant.results.saved:SavedFit",
    "absorbed": "lpquant.estimators.panel.saved:SavedPanelFit",
    "curves": "lpquant.results.saved_curves:SavedCurves",
    "nonlinear": "lpquant.results.saved_nonlinear:SavedNonlinear",
}
_CHECKED_ROWS = 200
# The same sums in another order differ by less than this share of the largest prediction.
_ALIKE = 1e-9


@one_blas_thread
def save(
    fit: Estimate,
    path: Any,
    covariance: Covariance | None = None,
    *,
    errors: bool = True,
    se: str | None = None,
    cluster: Any = None,
    **options: Any,
) -> None:
    """What ``fit.save()`` runs. A summary gives the `covariance` that it has already."""
    if not (kind := vars(type(fit)).get("saved_as")):
        raise _cannot_be_saved(fit)
    check_flag("errors", errors)
    for name, value in {"se": se, "cluster": cluster, **options}.items():
        if value is not None and not errors:
            raise InputError(f"{name} does not apply with errors=False. Leave it out.")
        if value is not None and name == "level":
            raise InputError(
                "level is not saved. Give it to the loaded model's predict or summary."
            )
    if se == "rank" or (covariance is not None and covariance.intervals is not None):
        raise InputError("se='rank' gives no covariance to save. Use another se.")
    if errors and covariance is None:
        covariance = covariance_of(fit, se, cluster, **options)
    text = model_files.to_text(_content(fit, kind, covariance))
    try:
        alike = _predict_alike(fit, _restore(model_files.from_text(text, "It"), "It"))
    except LpquantError as error:
        raise _cannot_be_saved(fit) from error
    if not alike:
        raise _cannot_be_saved(fit)
    model_files.write(path, text)


def load(path: Any) -> Any:
    """Read a model that ``fit.save()`` wrote. The file is data: nothing in it is run.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    SavedFit
        It has the fit's `coef`, `summary`, `predict`, `centile`, `score`, `test` and `contrast`,
        and `margins` on rows that you give it.

    Examples
    --------
    >>> import lpquant as lq, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lq.rq("foodexp ~ income", lq.datasets.engel()).save(f"{folder}/food.json")
    ...     model = lq.load(f"{folder}/food.json")
    >>> model.predict({"income": [1000]}, interval="confidence").round(1)
       estimate  conf_low  conf_high
    0     641.7     619.7      663.6
    """
    return _restore(model_files.read(path), str(path))


def _content(fit: Estimate, kind: str, covariance: Covariance | None) -> dict[str, Any]:
    model = fit.model
    return {
        "kind": kind,
        "label": fit.label,
        "formula": None if model.design is None else store_spec(model.design.spec),
        "terms": model.terms,
        "named": model.names is not None,
        "intercept": model.intercept,
        "taus": fit.taus,
        "several": fit.several,
        "coefficients": fit.coefs,
        "rows": {
            "used": model.nobs,
            "dropped": model.dropped,
            "weighted_by": model.weighted_by if model.is_weighted else None,
            "description": model.describe_rows(),
        },
        "optimum": fit.optimum,
        "quality": fit.quality,
        "notes": [*crossing_note(fit), *fit.notes, *model.notes],
        "measures": fit.measures(),
        "parts": fit.saved_parts(),
        "covariance": covariance and store_covariance(covariance, model),
    }


def _restore(stored: dict[str, Any], name: str) -> Any:
    if (kind := str(stored.get("kind"))) not in KINDS:
        raise FileError(f"{name} holds a kind of model, {kind[:40]!r}, that needs a newer lpquant.")
    try:
        return resolve_name(KINDS[kind])(stored)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it lacks {error}" if type(error) is KeyError else str(error).rstrip(".")
        raise FileError(f"{name} cannot be loaded: {cause}.") from error


def _predict_alike(fit: Any, loaded: Any) -> bool:
    model = fit.model
    rows = model.X if model.design is None else model.design.frame
    if not len(rows):  # They are in files, or the fit was itself loaded.
        return True
    rows = getattr(rows, "iloc", rows)[:: 1 + len(rows) // _CHECKED_ROWS]
    if model.design is not None and model.design.spec.has_lags:
        rows = model.design.data
    expected, found = (own.predict(rows).to_numpy() for own in (fit, loaded))
    size = np.fmax.reduce(np.abs(expected), axis=None, initial=0.0)
    return np.allclose(found, expected, rtol=0.0, atol=_ALIKE * size, equal_nan=True)


def _cannot_be_saved(fit: Estimate) -> InputError:
    return InputError(
        f"{fit.model.titled(fit.label)} cannot be saved: the format cannot hold this kind of "
        "model. Keep what tidy() or predict() gives, or the script that fits it."
    )

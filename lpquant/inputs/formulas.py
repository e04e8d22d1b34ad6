"""The model of a formula, for the estimators that can absorb effects or take sparse rows."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from lpquant.inputs.arrays import is_sparse
from lpquant.inputs.model import Model


def model_of(formula: str, data: Any, lasso: Any = None, **rows: Any) -> Model:
    """The intercept stays beside absorbed effects only if `lasso` shrinks them all."""
    sizes = lasso.items() if isinstance(lasso, Mapping) or hasattr(lasso, "iloc") else ()
    shrunk = [name for name, size in sizes if isinstance(size, Real) and float(size) > 0.0]
    model = Model.from_formula(formula, data, absorb=True, shrunk=shrunk, **rows)
    if is_sparse(model.X):
        from lpquant.inputs.sparse import SparseModel

        return SparseModel.of(model)
    if not (model.design and model.design.absorbed):
        return model
    from lpquant.inputs.absorbed import AbsorbedModel

    return AbsorbedModel.of(model)


def model_of_arrays(X: Any, y: Any, weights: Any = None, **others: Any) -> Model:
    if not is_sparse(X):
        return Model.from_arrays(X, y, weights, **others)
    from lpquant.inputs.sparse import SparseModel

    return SparseModel.from_arrays(X, y, weights, **others)

"""The attributes through which the maketables package reads a fit."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from lpquant.results.fit import Fit

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {"estimate": "b", "std_error": "se", "statistic": "t", "p_value": "p"}
_COLUMNS |= {"conf_low": "ci95l", "conf_high": "ci95u"}
_ATTRIBUTES = {"N": "nobs", "ll": "loglik"}
_ATTRIBUTES |= {name: name for name in ("tau", "r2", "adj_r2", "pseudo_r2", "aic", "bic")}


class MakeTablesSupport(Fit):
    """A fit with one column of coefficients, shown with its default standard errors.

    maketables takes an object that has `params`, `bse` and `pvalues` for a statsmodels result, so a
    fit must not gain those names.
    """

    @cached_property
    def _default_summary(self) -> Any:
        return self.summary()

    @property
    def __maketables_coef_table__(self) -> "pd.DataFrame":
        return self._default_summary.table.rename(columns=_COLUMNS).rename_axis("Coefficient")

    def __maketables_stat__(self, key: str) -> Any:
        if key == "weights":
            return self.model.weighted_by if self.model.is_weighted else None
        return getattr(self, _ATTRIBUTES[key], None) if key in _ATTRIBUTES else None

    @property
    def __maketables_depvar__(self) -> str:
        from lpquant.results.profiles import response_name

        return response_name(self.model)

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        return {"vcov_type": self._default_summary.se, "clustervar": None}

    @property
    def __maketables_stat_labels__(self) -> dict[str, str]:
        return {"tau": "Quantile", "weights": "Weighted by"}

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        weights = ["weights"] * self.model.is_weighted
        return (["tau", "N", "pseudo_r2"] if self.taus else ["N", "r2"]) + weights

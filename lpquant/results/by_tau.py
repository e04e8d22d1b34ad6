"""Results that hold a fit for each tau."""

from collections.abc import Iterator
from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lpquant.results.fit import Fit
from lpquant.results.protocol import place_of
from lpquant.runtime.floats import Floats

if TYPE_CHECKING:
    import pandas as pd


class AtSeveralTaus(Fit):
    """Iterate over the fits, or pick one as `fits[0.5]`."""

    def __getitem__(self, tau: float) -> Any:
        raise NotImplementedError

    def crossings(self, newdata: Any = None) -> "pd.DataFrame":
        """List the rows at which a higher quantile is predicted below a lower one.

        Parameters
        ----------
        newdata : DataFrame, optional
            The default is the rows of the fit. A fit from arrays takes a matrix.

        Returns
        -------
        DataFrame
            One row for each row of the data that has a crossing, under its label. ``pairs``
            counts the neighbouring quantiles that are out of order; ``tau_low`` and ``tau_high``
            are the worst pair, and ``gap`` is how far apart their predictions are.

        Examples
        --------
        >>> import lpquant as lq
        >>> fits = lq.rq("foodexp ~ income", lq.datasets.engel(), tau=[0.1, 0.9])
        >>> fits.crossings({"income": [50, 500]}).round(1)
           pairs  tau_low  tau_high   gap
        0      1      0.1       0.9  28.6
        """
        from lpquant.results.crossings import crossings

        return crossings(self, newdata)

    def __iter__(self) -> Iterator[Any]:
        return (self[tau] for tau in self.taus)

    def __len__(self) -> int:
        return len(self.taus)

    def __contains__(self, tau: object) -> bool:
        try:
            return place_of(self, tau) >= 0
        except KeyError:
            return False


class ByTau(AtSeveralTaus):
    """One class for one tau and for several. `per_tau` names what has an entry for each."""

    per_tau: tuple[str, ...] = ()

    @property
    def tau(self) -> Any:
        return self.taus if self.several else self.taus[0]

    def __getitem__(self, tau: float) -> Self:
        k, one = place_of(self, tau), copy(self)
        for name in ("taus", "coefs", *self.per_tau):
            setattr(one, name, getattr(self, name)[k : k + 1])
        one.several = False
        return one

    @property
    def fitted(self) -> Any:
        """A Series, or for several tau a frame with a column for each."""
        return self._by_row(self._fitted(), "fitted")

    @property
    def residuals(self) -> Any:
        """The response less the fitted values; exactly zero for the rows on the fit."""
        from lpquant.results.crossings import rounding_of

        design = self.model.design
        assert design is not None
        residuals = design.y[:, None] - self._fitted()
        residuals[np.abs(residuals) <= rounding_of(self.predict_rows, design.X, self.coefs)] = 0.0
        return self._by_row(residuals, "residual")

    def _fitted(self) -> Floats:
        X, offset, _ = self.model.encode()
        return self.predict_rows(X, self.coefs) + (0.0 if offset is None else offset[:, None])

    def _by_row(self, values: Floats, name: str) -> Any:
        import pandas as pd

        if not self.several:
            return self.model.label(values[:, 0], name)
        return pd.DataFrame(values, self.model.index, pd.Index(self.taus, name="tau"))

    def _by_tau(self, values: Any, name: str) -> Any:
        import pandas as pd

        if not self.several:
            return np.asarray(values)[0].item()
        return pd.Series(values, pd.Index(self.taus, name="tau"), name=name)

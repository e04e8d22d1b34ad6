"""What a fit with smooth terms shows of its curves, be it fresh or loaded."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lpquant.errors import InputError, warn
from lpquant.inputs.smooth_model import Splines
from lpquant.results.fit import Fit
from lpquant.results.protocol import Estimate, notes_on
from lpquant.runtime.floats import Floats

if TYPE_CHECKING:
    import pandas as pd

_GRID_POINTS = 200


class Curves(Fit):
    """`coefs` holds the linear coefficients, then each curve's in the basis of `splines`."""

    splines: Splines

    def _smoothing(self) -> Sequence[tuple[Floats, Sequence[int]]]:
        """For each tau, each curve's λ and degrees of freedom."""
        raise NotImplementedError

    @property
    def predict_rows(self) -> Splines:  # type: ignore[override]
        return self.splines

    @property
    def smooths(self) -> "pd.DataFrame":
        """A row for each curve and tau: its `lambda`, whether that was `chosen`, and `edf`."""
        import pandas as pd

        rows = [
            (tau, place.name, penalty, bool(np.isnan(place.term.penalty)), int(df))
            for tau, own in zip(self.taus, self._smoothing(), strict=True)
            for place, penalty, df in zip(self.splines.places, *own, strict=True)
        ]
        table = pd.DataFrame(rows, columns=["tau", "curve", "lambda", "chosen", "edf"])
        table = table.set_index(["tau", "curve"])
        return table if self.several else table.droplevel("tau")

    @property
    def lambdas(self) -> Any:
        """Each smooth term's λ: a Series, or for several tau a frame with a column for each."""
        import pandas as pd

        terms = pd.Index([place.term.text for place in self.splines.places], name="term")
        values = np.transpose([own[0] for own in self._smoothing()])
        table = pd.DataFrame(values, terms, pd.Index(self.taus, name="tau"))[~terms.duplicated()]
        return table if self.several else table.iloc[:, 0].rename("lambda")

    def saved_parts(self) -> dict[str, Any]:
        lambdas, dfs = np.array(self._smoothing()).transpose(1, 2, 0)
        curves = zip(self.splines.places, self.splines.knots, lambdas, dfs, strict=True)
        keys = ("name", "knots", "lambda", "edf")
        return {"curves": [dict(zip(keys, (p.name, *own), strict=True)) for p, *own in curves]}

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """As for any fit, with one more kind, "terms": a panel for each curve, with its band.

        That is the default if the model has several variables. Each curve is centred on its mean
        over the rows, and the points are partial residuals. It takes `ax`, `colors`, `point_color`,
        ``interval=False`` and the options of ``summary``.
        """
        assert self.model.design is not None
        other = options.keys() & {"x", "at", "rearrange", "terms", "omit", "color", "uniform"}
        several = len(self.model.design.spec.variables) > 1 and self.model.in_memory
        if kind == "terms" or (kind is None and several and not other):
            return _plot_terms(self, **options)
        return super().plot(kind, **options)


def _plot_terms(
    fit: Curves,
    ax: Any = None,
    interval: Any = True,
    colors: Any = None,
    point_color: Any = None,
    **options: Any,
) -> Any:
    import pandas as pd

    from lpquant.report import Curve, plot_curves
    from lpquant.report.figures import panels
    from lpquant.results.prediction import predictor_of

    model, splines = fit.model, fit.splines
    model.require_rows("A plot of kind 'terms'", "Draw what predict() gives")
    if options.get("rearrange"):
        raise InputError("rearrange does not apply to a plot of kind 'terms'.")
    predictor = predictor_of(fit, interval=interval, **options)
    predictor = replace(predictor, predict_rows=Estimate.predict_rows)
    B, middle = splines.matrix(model.X), fit.coefs[np.abs(np.subtract(fit.taus, 0.5)).argmin()]
    residuals, axes, lost = model.y - B @ middle, panels(ax, len(splines.places), 1.5), False
    note = None if predictor.covariance is None else f"{100 * predictor.level:g}% intervals"
    for c, (place, own) in enumerate(zip(splines.places, splines.columns, strict=True)):
        rows, knots = place.rows(model.X), splines.knots[c]
        grid = np.union1d(knots, np.linspace(knots[0], knots[-1], _GRID_POINTS))
        at_rows, contrasts = B[rows][:, own], np.zeros((grid.size, B.shape[1]))
        mean = at_rows.mean(axis=0)
        contrasts[:, own] = splines.basis(c, grid).dense(mean.size) - mean
        found = predictor(contrasts, None, pd.RangeIndex(grid.size)).to_numpy()
        parts, lost = found.reshape(grid.size, -1, len(fit.taus)).T, lost or np.isnan(found).any()
        x, points = model.X[rows, place.column], residuals[rows] + at_rows @ middle[own]
        if place.term.is_date:
            x, grid = (pd.to_datetime(days, unit="D").to_numpy() for days in (x, grid))
        curves = [
            Curve(grid, y, tau=tau, band=tuple(ends) or None)
            for (y, *ends), tau in zip(parts, fit.taus, strict=True)
        ]
        style = {"colors": colors, "point_color": point_color, "note": note, "ax": axes[c]}
        labels: dict[str, Any] = {"xlabel": place.name, "ylabel": "Centred effect"}
        plot_curves(x, points - mean @ middle[own], curves, **labels, **style)
    if lost and predictor.covariance is not None:
        missing = [own.factor is None for own in predictor.covariance.variances]
        warn(" ".join(notes_on(fit, predictor.covariance, ["Bands are NaN" * m for m in missing])))
    return np.array(axes, dtype=object)

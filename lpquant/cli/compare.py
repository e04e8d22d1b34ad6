"""``lpquant compare``."""

from lpquant.cli import options
from lpquant.cli.inputs import load, needs
from lpquant.cli.options import given
from lpquant.cli.output import dropped_rows, prepare_plot, show


def compare(
    file: options.File,
    formula: options.Formula,
    tau: options.Taus = None,
    weights: options.Weights = None,
    format: options.OutputFormat = options.Format.text,
    plot: options.Plot = None,
    plot_x: options.PlotX = None,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
) -> None:
    """Set the exact LP, BFGS and least squares side by side.

    The default quantiles are 0.1, 0.5 and 0.9.
    """
    from lpquant import comparison
    from lpquant.report import save_figure

    taus = options.parse_taus(tau, list(comparison.DEFAULT_TAUS))
    if plot is None:
        options.refuse("without --plot", plot_x=plot_x)
    prepare_plot(plot)
    reading = given(sep=sep, decimal=decimal, encoding=encoding, sheet=sheet, no_header=no_header)
    data = load(file, needs(formula, weights), reading)
    result = comparison.compare(formula, data, taus, weights=weights)
    try:
        show(result, format, dropped_rows(result.dropped))
    finally:  # Also if the pipe has closed, as `head` closes it.
        if plot is not None:
            save_figure(result.plot(x=plot_x), plot)

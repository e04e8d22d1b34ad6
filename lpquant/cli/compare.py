"""``lpquant compare``."""

from typing import Annotated

from lpquant.cli import options
from lpquant.cli.flags import Given
from lpquant.cli.inputs import load, needs
from lpquant.cli.output import dropped_rows, prepare_output, prepare_plot, show

EXAMPLES = """
  lpquant compare simulated_line "y ~ x" --plot comparison.png
"""


def run(
    file: options.File,
    formula: options.Formula,
    model: Annotated[Given, options.MODEL.only("tau", "weights", "subset")],
    output: Annotated[Given, options.OUTPUT],
    plot: Annotated[Given, options.PLOT.only("path", "x")],
    reading: Annotated[Given, options.ONE_FILE],
) -> None:
    """Set the exact LP, BFGS and least squares side by side.

    The default quantiles are 0.1, 0.5 and 0.9.
    """
    from lpquant import comparison
    from lpquant.report import save_figure

    figure = prepare_plot(plot)
    prepare_output(output, [file], figure)
    result = comparison.compare(formula, load(file, needs(formula, model), reading), **model)
    try:
        show(result, output, dropped_rows(result.dropped))
    finally:  # Also if the pipe has closed, as `head` closes it.
        if figure is not None:
            save_figure(result.plot(**plot), figure)

"""Plain frames and arrays in, tables and plots out."""

from lpquant.report.coefficient_plot import plot_coefficients
from lpquant.report.escaping import Latex
from lpquant.report.figures import check_figure_path, label_ticks, save_figure
from lpquant.report.numerals import format_number, format_p_value
from lpquant.report.paper import paper_table
from lpquant.report.path_plot import plot_path
from lpquant.report.scatter_plots import Curve, plot_curves, plot_fitted
from lpquant.report.table import FORMATS, Table

__all__ = [
    "FORMATS",
    "Curve",
    "Latex",
    "Table",
    "check_figure_path",
    "format_number",
    "format_p_value",
    "label_ticks",
    "paper_table",
    "plot_coefficients",
    "plot_curves",
    "plot_fitted",
    "plot_path",
    "save_figure",
]

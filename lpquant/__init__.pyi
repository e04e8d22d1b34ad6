from .comparison import Comparison, compare
from .data import datasets, read_table
from .data.partitions import read_partitions
from .errors import (
    CollinearError,
    FileError,
    FormulaError,
    InfeasibleError,
    InputError,
    LpquantError,
    MissingExtraError,
    SolverError,
)
from .estimators.anova import anova
from .estimators.bfgs import BfgsFit, bfgs_fit
from .estimators.crq import crq
from .estimators.groups import rq_by
from .estimators.lasso_path import lasso_path, lasso_path_fit
from .estimators.linear_programs import linear_program
from .estimators.mean_fit import LeastSquaresFit
from .estimators.nlrq import nlrq
from .estimators.ols import ols, ols_fit
from .estimators.panel.moments import MomentFit, mmqr
from .estimators.process import QuantileProcess, rq_process
from .estimators.quantile_fits import QuantileFit, QuantileFits
from .estimators.rolling import rq_rolling
from .estimators.rq import quantile, rq, rq_fit
from .report import Latex
from .results.plots import plot
from .results.saving import load
from .results.tables import regression_table
from .validation import check, check_with_r

__version__: str
__all__ = [
    "BfgsFit",
    "CollinearError",
    "Comparison",
    "FileError",
    "FormulaError",
    "InfeasibleError",
    "InputError",
    "Latex",
    "LeastSquaresFit",
    "LpquantError",
    "MissingExtraError",
    "MomentFit",
    "QuantileFit",
    "QuantileFits",
    "QuantileProcess",
    "SolverError",
    "anova",
    "bfgs_fit",
    "check",
    "check_with_r",
    "compare",
    "crq",
    "datasets",
    "lasso_path",
    "lasso_path_fit",
    "linear_program",
    "load",
    "mmqr",
    "nlrq",
    "ols",
    "ols_fit",
    "plot",
    "quantile",
    "read_partitions",
    "read_table",
    "regression_table",
    "rq",
    "rq_by",
    "rq_fit",
    "rq_process",
    "rq_rolling",
]

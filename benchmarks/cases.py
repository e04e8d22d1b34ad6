"""What is timed, against whom, and the least ratio that lpquant should reach."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks import workloads
from benchmarks.workloads import REAL_MODELS, Workload

R_EXACT = ("R br", "R fn", "R pfn", "R pfnb")
R_LARGE = ("R pfn", "R pfnb")  # At a million rows these two are several times ahead of the others.
OTHERS = (
    *("pinball-qr br", "pinball-qr fn", "pinball-qr pfn", "pyfixest pfn", "pyqreg2"),
    *("statsmodels", "scikit-learn", "cvxpy", "conquer"),
)
QUICK_ROWS, QUICK_COLUMNS, QUICK_TAUS = 500, 12, 9

# Roughly how many seconds one fit of n x p takes. A hopeless peer is skipped.
EXPECTED_SECONDS = {
    "R br": lambda n, p: n * n * p * 1e-9,
    "R fn": lambda n, p: n * p * 4e-7,
    "R pfn": lambda n, p: n * p * 1e-7,
    "pinball-qr br": lambda n, p: n * n * p * 1e-9,
    "pinball-qr fn": lambda n, p: n * p * 1e-6,
    "pinball-qr pfn": lambda n, p: n * p * 1e-7,
    "pyfixest pfn": lambda n, p: n * p * 5e-7,
    "statsmodels": lambda n, p: n * p * 3e-6,
    "scikit-learn": lambda n, p: n * n * p * 5e-9,
    "cvxpy": lambda n, p: n * n * p * 5e-9,
}


@dataclass(frozen=True)
class Case:
    """One row of a table. The ratio is the time of the fastest of `baseline` over lpquant's."""

    table: str
    name: str
    floor: float
    shape: tuple[int, int] = (0, 0)
    source: str = "normal"  # A kind of synthetic columns, or the name of a data set.
    taus: tuple[float, ...] = (0.5,)
    task: str = "fit"
    baseline: tuple[str, ...] = R_EXACT
    others: tuple[str, ...] = ()

    def workload(self, folder: Path | None, quick: bool) -> Workload | None:
        """The data, or None if it needs a file that is not in `folder`."""
        if self.source == "engel":
            return workloads.engel()
        if self.source in REAL_MODELS:
            if folder is None or not (folder / f"{self.source}.csv.gz").exists():
                return None
            return workloads.real(self.source, folder, 4 * QUICK_ROWS if quick else None)
        (n, p), taus = self.shape, self.taus
        if quick:
            n, p = min(n, QUICK_ROWS), min(p, QUICK_COLUMNS)
            taus = taus[:: max(1, len(taus) // QUICK_TAUS)]
        return workloads.synthetic(n, p, self.source, taus)


def _size(shape: tuple[int, int]) -> str:
    return f"{shape[0]:,} × {shape[1]}"


def _grid(count: int) -> tuple[float, ...]:
    return tuple(k / (count + 1) for k in range(1, count + 1))


SMALL, MEDIUM, LARGE, MILLION = (1_000, 5), (10_000, 10), (100_000, 20), (1_000_000, 10)
FLOORS = {(100, 2): 2.5, SMALL: 10, MEDIUM: 14, LARGE: 28, MILLION: 50}
FLOORS |= {(20_000, 100): 40, (5_000, 300): 12}
_REAL_FLOORS = {"cps1988": 14, "diamonds": 14, "flights": 6}
# From this many rows up, the fastest peer in any language that reaches the optimum has a floor too.
ROWS_FOR_ANY_PEER, FLOOR_FOR_ANY_PEER = 10_000, 10

MAIN = [
    *(Case("main", _size(shape), floor, shape, others=OTHERS) for shape, floor in FLOORS.items()),
    *(Case("main", name, _REAL_FLOORS[name], source=name, others=OTHERS) for name in REAL_MODELS),
    Case("main", "heavy ties, 100,000 × 10", 4, (100_000, 10), "integer", others=OTHERS),
    Case("main", "99 quantiles, 50,000 × 10", 10, (50_000, 10), taus=_grid(99), others=OTHERS),
    Case("main", 'solver="cvxpy", 1,000,000 × 10', 5, MILLION, task="cvxpy", baseline=R_LARGE),
]

_VARIANTS = {
    "tau 0.05": ("normal", 0.05),
    "correlated": ("correlated", 0.5),
    "skewed": ("skewed", 0.5),
    "0/1": ("0/1", 0.5),
    "sorted": ("sorted", 0.5),
    "Fortran order": ("Fortran", 0.5),
}
_VARIANT_FLOORS = {SMALL: 4, MEDIUM: 6, LARGE: 12, MILLION: 20}
VARIANTS = [
    Case(
        "variants",
        f"{name}, {_size(shape)}",
        5 if (name, shape) == ("tau 0.05", SMALL) else floor,
        shape,
        kind,
        (tau,),
        baseline=R_LARGE if shape == MILLION else R_EXACT,
    )
    for shape, floor in _VARIANT_FLOORS.items()
    for name, (kind, tau) in _VARIANTS.items()
]


def _feature(
    name: str, task: str, data: tuple[int, int] | str, floor: float, *baseline: str
) -> Case:
    if isinstance(data, str):
        return Case("features", f"{name}, {data}", floor, source=data, task=task, baseline=baseline)
    return Case("features", f"{name}, {_size(data)}", floor, data, task=task, baseline=baseline)


FEATURES = [
    _feature("least squares", "ols", MILLION, 2, "numpy lstsq"),
    _feature("200 bootstrap draws", "bootstrap", MEDIUM, 6, "R boot.rq.pwxy"),
    _feature("200 bootstrap draws", "bootstrap", "engel", 2, "R boot.rq"),
    _feature("formula, fit and nid errors", "nid", (50_000, 10), 8, "R summary.rq"),
    _feature("rank intervals", "rank", SMALL, 1, "R br intervals"),
    _feature("formula", "formula", MILLION, 0.5, "lpquant rq_fit"),
    _feature("formula", "formula", "flights", 3, "R rq pfn"),
    _feature("formula", "formula", "engel", 10, "statsmodels formula"),
    _feature("groups of 100 rows", "groups", (500_000, 3), 2, "R rq.fit loop"),
    _feature("scikit-learn estimator", "estimator", MEDIUM, 500, "scikit-learn"),
    _feature("constraints", "constraints", (100_000, 10), 3, "R fnc"),
    _feature("lasso", "lasso", (5_000, 100), 3, "R lasso"),
    Case(
        "features",
        "9 non-crossing quantiles, 5,000 × 5",
        floor=20,
        shape=(5_000, 5),
        source="crossing",
        taus=_grid(9),
        task="noncrossing",
        baseline=("cvxpy joint LP",),
    ),
]
CASES = MAIN + VARIANTS + FEATURES


def distinct_when_cut(cases: dict[str, Case]) -> dict[str, Case]:
    """The first of the cases that a quick run would cut down to the same work."""
    names = {
        (case.source, case.task, case.taus, case.shape[0] > QUICK_ROWS): name
        for name, case in reversed(cases.items())
    }
    return {name: case for name, case in cases.items() if name in names.values()}

"""The choice of a method for standard errors, checked so that no option is ignored."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from lpquant.errors import InputError
from lpquant.inference.bandwidth import BANDWIDTHS
from lpquant.runtime.floats import Floats

MOST_DRAWS = 1_000_000
# A joint test loses little power to the noise of its covariance with this many draws a restriction.
_DRAWS_PER_RESTRICTION = 10
_MOST_TAUS_NAMED = 6

SCHEMES = {
    "xy": "pairs bootstrap",
    "wxy": "exponential-weights bootstrap",
    "wild": "wild bootstrap",
    "gradient": "wild gradient bootstrap",
}


class Family(NamedTuple):
    """The methods that a kind of estimator provides.

    Attributes
    ----------
    names : mapping
        Each value of `se`, and what a heading calls it.
    default : str
        The method without clusters. With them it is "auto".
    synonyms : mapping
        Other values of `se`, and the methods that they stand for without clusters.
    schemes, cluster_schemes : sequence of str
        The bootstraps without clusters and with them. The first of each is the default.
    counts_frequencies : bool
        Whether the methods heed `Method.frequencies`. If not, they are refused under frequencies.
    """

    title: str
    names: Mapping[str, str]
    default: str
    synonyms: Mapping[str, str]
    schemes: Sequence[str] = ("wxy", "xy")
    cluster_schemes: Sequence[str] = ("wxy", "xy")
    counts_frequencies: bool = False


QUANTILE = Family(
    "quantile regression",
    {
        "auto": "auto",
        "nid": "nid sandwich",
        "pooled": "pooled-density sandwich",
        "iid": "iid",
        "ker": "ker (Powell kernel) sandwich",
        "rank": "rank inversion",
        "boot": "boot",
        "cluster": "Parente-Santos Silva cluster sandwich",
    },
    "auto",
    {"robust": "nid"},
    ("xy", "wxy", "wild"),
    ("gradient",),
    counts_frequencies=True,
)
MEAN = Family(
    "least squares",
    {
        "iid": "iid (the usual)",
        "auto": "auto",
        **{f"hc{k}": f"robust (HC{k})" for k in range(4)},
        "cluster": "cluster sandwich (CR1)",
        "jackknife": "cluster jackknife (CR3)",
    },
    "iid",
    {"robust": "hc1", "nid": "hc1"},
    counts_frequencies=True,
)
# Any estimator that can be refitted under other weights.
REFITS = Family(
    "this estimator", {"boot": "boot"}, "boot", {"auto": "boot"}, counts_frequencies=True
)

# The methods that each option belongs to.
_OPTIONS = {
    "bandwidth": ("nid", "iid", "ker", "cluster"),
    "bootstrap": ("boot",),
    "draws": ("boot",),
    "seed": ("boot",),
    "iid": ("rank",),
    "adjust": ("cluster", "ker"),
}
# The options that say how a survey was drawn, and those for time. `results/sampling.py` reads them.
OF_SURVEYS = ("strata", "replicates", "replicate_type", "fay", "mse")
OF_TIME = ("lags", "block")
_R_NAMES = {"hs": "bandwidth", "bsmethod": "bootstrap", "R": "draws", "alpha": "level"}


@dataclass(frozen=True, eq=False)
class Method:
    """A method and its options. Those of other methods keep their defaults.

    For joint tests, `tested` holds each one's contrasts: rows that span what it tests at a tau.
    """

    se: str
    family: Family
    clustered: bool = False
    level: float = 0.95
    tested: Sequence[Floats] = ()
    bandwidth: str = "hall-sheather"
    bootstrap: str = "xy"
    draws: int = 200
    seed: int = 0
    iid: bool = True
    adjust: bool = False
    frequencies: Floats | None = None

    def __str__(self) -> str:
        name = self.family.names[self.se]
        if self.se == "boot":
            scheme = f"{SCHEMES[self.bootstrap]} ({self.bootstrap})"
            return f"{scheme}, {self.draws:,} draws, seed {self.seed}"
        if self.se == "pooled":
            return f"{name}, with the cluster jackknife" if self.clustered else name
        if self.se == "rank":
            return f"{name}, {'iid' if self.iid else 'non-iid'} errors"
        if self.family != QUANTILE:
            return name
        adjusted = ", leverage-adjusted" if self.adjust else ""
        return f"{name}{adjusted}, {BANDWIDTHS[self.bandwidth]} bandwidth"


def choose_method(
    se: str | None,
    family: Family,
    *,
    clustered: bool,
    level: float = 0.95,
    hypotheses: Sequence[Floats] = (),
    **options: Any,
) -> Method:
    """Check a user's options against each other. An option that is None was not given.

    `hypotheses` are those of joint tests, each indexed by restriction, fit and coefficient.

    Examples
    --------
    >>> print(choose_method("boot", QUANTILE, clustered=True, seed=7))
    wild gradient bootstrap (gradient), 200 draws, seed 7
    """
    given = {name: value for name, value in options.items() if value is not None}
    if se is None and "nid" in family.names and given.keys() & {"bandwidth", "adjust"}:
        se = "nid"  # These are options of the published sandwiches, and so ask for them.
    se = _resolve(se, family, clustered)
    for name in given:
        if name not in _OPTIONS:
            names = ", ".join([*_OPTIONS, *OF_TIME, *OF_SURVEYS])
            known = _R_NAMES.get(name) or f"one of se, level, cluster, {names}"
            raise InputError(f"There is no option {name!r}. Use {known}.")
        if family == MEAN or not family.names.keys() & _OPTIONS[name]:
            raise InputError(f"{name} does not apply to {family.title}. Leave it out.")
        if name == "adjust" and not clustered:
            raise InputError("adjust applies to clustered errors. Give cluster, or leave it out.")
        if se not in _OPTIONS[name]:
            owners = " or ".join(f"se={owner!r}" for owner in _OPTIONS[name])
            raise InputError(f"{name} applies to {owners}, not to se={se!r}. Change one of them.")
    if se == "boot":
        schemes = family.cluster_schemes if clustered else family.schemes
        what = f"{'With' if clustered else 'Without'} cluster, bootstrap"
        check_choice(what, given.setdefault("bootstrap", schemes[0]), schemes)
        given.setdefault(
            "draws", max([Method.draws, *(_DRAWS_PER_RESTRICTION * len(R) for R in hypotheses)])
        )
    elif clustered:
        check_flag("adjust", given.setdefault("adjust", True))
    rows = (R[R.any(axis=2)] for R in hypotheses)
    tested = [np.unique(own, axis=0) if len(own) > 1 else own for own in rows]
    method = Method(se, family, clustered, level, tested, **given)
    check_choice("bandwidth", method.bandwidth, BANDWIDTHS)
    check_draws(method.draws, method.seed)
    check_flag("iid", method.iid)
    return method


def _resolve(se: str | None, family: Family, clustered: bool) -> str:
    """The method that a name stands for. With clusters, "robust" is the clustered sandwich."""
    if se is None:
        se = "auto" if clustered else family.default
    what = "se" if family == QUANTILE else f"For {family.title}, se"
    check_choice(what, se, [*family.names, *family.synonyms])
    se = family.synonyms.get(se, se)
    if clustered and se == family.synonyms.get("robust"):
        return "cluster"
    if se in ("cluster", "jackknife") and not clustered:
        raise InputError(f"se={se!r} needs cluster: a column's name, or a label for each row.")
    if clustered and se not in ("auto", "pooled", "cluster", "jackknife", "ker", "boot"):
        raise InputError(f"se={se!r} assumes independent rows. With cluster, leave se out.")
    return se


def name_taus(taus: Sequence[float]) -> str:
    """Such as "tau = 0.1, 0.5"."""
    if len(taus) > _MOST_TAUS_NAMED:
        return f"{len(taus)} values of tau from {taus[0]:.12g} to {taus[-1]:.12g}"
    return f"tau = {', '.join(f'{tau:.12g}' for tau in taus)}"


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{what} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def check_flag(what: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{what} must be True or False, not {value!r}.")


def check_whole(what: str, value: Any, least: int, most: int) -> None:
    if (
        not isinstance(value, Integral)
        or isinstance(value, bool)
        or not least <= int(value) <= most
    ):
        raise InputError(f"{what} must be a whole number from {least} to {most:,}, not {value!r}.")


def check_level(level: Any) -> float:
    if not isinstance(level, Real) or not 0 < level < 1:  # type: ignore[operator]
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)


def check_draws(draws: Any, seed: Any) -> None:
    if not isinstance(draws, Integral) or not 2 <= int(draws) <= MOST_DRAWS:
        raise InputError(f"draws must be a whole number from 2 to {MOST_DRAWS:,}, not {draws!r}.")
    if not isinstance(seed, Integral) or isinstance(seed, bool) or seed < 0:
        raise InputError(f"seed must be a whole number, 0 or more, not {seed!r}.")

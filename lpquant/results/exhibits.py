"""What a table or a figure needs of each model in it, be that a fit or a group of `rq_by`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lpquant.errors import InputError
from lpquant.inputs.arrays import name_of
from lpquant.results.profiles import response_name
from lpquant.results.protocol import Estimate
from lpquant.results.result import Result
from lpquant.results.term_choice import Terms, formula_terms

_UNNAMED_WEIGHTS = "Yes"


@dataclass(frozen=True, eq=False)
class Exhibit:
    """One model's coefficients, and what to say about them.

    Attributes
    ----------
    name, label : str
        The user's name for it, if any, and the estimator's.
    rows : DataFrame
        ``tau``, ``term``, ``estimate`` and whichever other columns of a summary it has.
    weights : str or None
        Their name, or "Yes" if they have none.
    measures : callable
        Gives each tau's N and measures of fit, which may take another fit to find.
    """

    name: str
    label: str
    rows: pd.DataFrame
    terms: Terms
    response: str
    weights: str | None
    level: float | None
    notes: Sequence[str]
    measures: Callable[[], list[dict[str, object]]]

    @property
    def weighting(self) -> str:
        """Such as "weighted by hours", or nothing."""
        if self.weights == _UNNAMED_WEIGHTS:
            return "weighted"
        return f"weighted by {self.weights}" if self.weights else ""


def is_mean(one: Any) -> bool:
    """Whether this is a least-squares fit, or the summary of one."""
    fit = one.fit if isinstance(one, Result) else one  # type: ignore[attr-defined]
    return isinstance(fit, Estimate) and not fit.taus


def named_fits(fits: Sequence[Any], labels: Any) -> tuple[list[Any], Sequence[Any]]:
    """A name for each fit, and the fits, from the arguments of a table or a figure."""
    if len(fits) == 1 and isinstance(fits[0], Mapping):
        if labels is not None:
            raise InputError("labels does not apply to a mapping, whose keys are the labels.")
        fits, labels = list(fits[0].values()), list(fits[0])
    elif len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = fits[0]
    if not fits or not all(map(_can_be_shown, fits)):
        raise InputError(
            "Give fits, such as those from rq or ols, their summaries, or the frame from rq_by."
        )
    if labels is not None and (isinstance(labels, str) or len(labels) != len(fits)):
        raise InputError(f"labels must be a list with one name for each of the {len(fits)} fits.")
    return [""] * len(fits) if labels is None else list(labels), fits


def _can_be_shown(one: Any) -> bool:
    if isinstance(one, pd.DataFrame):
        return {"tau", "term", "estimate", "nobs", "error"} <= set(one) and one.columns[0] != "tau"
    return isinstance(one, Estimate) or hasattr(one, "paper_notes")


def exhibits(name: Any, one: Any) -> list[Exhibit]:
    """A summary's exhibit, or one for each group in a frame from `rq_by`."""
    if isinstance(one, pd.DataFrame):
        return list(_of_groups(str(name), one))
    fit, model = one.fit, one.fit.model
    facts: dict[str, object] = {f"{factor} effects": "Yes" for factor in model.absorbed}
    facts["N"] = model.nobs
    return [
        Exhibit(
            str(name),
            fit.label,
            one.tidy(),
            formula_terms(None if model.design is None else model.design.spec, model.terms),
            response_name(model),
            (model.weights_name or _UNNAMED_WEIGHTS) if model.is_weighted else None,
            one.level,
            one.paper_notes,
            lambda: [facts | own for own in fit.measures()],
        )
    ]


def about_groups(
    formula: str, terms: Mapping[str, Any], se: Any, level: Any, weights: Any, cluster: Any
) -> dict[str, Any]:
    """The ``attrs`` of the frame from `rq_by`: plain values, which pandas can copy and save."""
    return {
        "formula": formula,
        "terms": {term: list(names) for term, names in terms.items()},
        "weights": None if weights is None else name_of(weights) or _UNNAMED_WEIGHTS,
        "se": se,
        "cluster": None if cluster is None else name_of(cluster) or "the given labels",
        "level": 0.95 if level is None else float(level),
    }


def group_names(frame: pd.DataFrame) -> pd.Series:
    """Each row's group: its text as it is, and any other value with its column's name."""
    keys = frame.iloc[:, : list(frame).index("tau")].astype(object)
    names = [
        ", ".join(own if isinstance(own, str) else f"{key} = {own}" for key, own in row.items())
        for row in keys.to_dict("records")
    ]
    return pd.Series(names, frame.index, dtype=object)


def failures(frame: pd.DataFrame) -> list[str]:
    """A sentence for each group that was not fitted. Raises if that is all of them."""
    failed = frame[frame["error"].notna()]
    keys = list(frame)[: list(frame).index("tau")]
    reasons = [
        f"{', '.join(f'{key} = {row[key]}' for key in keys)} was not fitted: {row['error']}"
        for row in failed.drop_duplicates([*keys, "error"]).to_dict("records")
    ]
    if len(failed) == len(frame):
        raise InputError(f"No group could be fitted. {reasons[0] if reasons else ''}")
    return reasons


def method_of_groups(frame: pd.DataFrame) -> list[str]:
    """The line on the groups' standard errors, if the frame has them and remembers them."""
    about = frame.attrs
    if "std_error" not in frame or "se" not in about:
        return []
    method = "the default for each group" if about["se"] in (None, "auto") else about["se"]
    clusters = f", clustered by {about['cluster']}" if about["cluster"] else ""
    return [f"Standard errors: {method}{clusters}."]


def _of_groups(name: str, frame: pd.DataFrame) -> Iterator[Exhibit]:
    about, notes = frame.attrs, [*method_of_groups(frame), *failures(frame)]
    fitted = frame[frame["error"].isna()].reset_index(drop=True)
    fitted.attrs = {}  # pandas copies them at every step.
    groups = list(fitted.groupby(group_names(fitted), sort=False))
    if len({frozenset(rows["term"]) for _, rows in groups}) > 1:
        notes.append("The groups differ in their levels, so a factor's reference may differ too.")
    term_of = {own: term for term, names in about.get("terms", {}).items() for own in names}
    for group, rows in groups:
        terms: dict[str, list[str]] = {}
        for own in rows["term"].unique():
            terms.setdefault(term_of.get(own, own), []).append(own)
        remarks = rows["note"].dropna().unique() if "note" in rows else []
        counts: list[dict[str, object]] = [{"N": int(rows["nobs"].iloc[0])}] * rows["tau"].nunique()
        yield Exhibit(
            f"{name}, {group}" if name else str(group),
            "Quantile regression",
            rows.loc[:, "tau":"nobs"].drop(columns="nobs").sort_values("tau", kind="stable"),  # type: ignore[misc]
            terms,
            about.get("formula", "").partition("~")[0].strip(),
            about.get("weights"),
            about.get("level"),
            [*notes, *remarks],
            counts.copy,
        )

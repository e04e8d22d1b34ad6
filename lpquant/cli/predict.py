"""``lpquant predict``."""

from typing import Annotated, Any

from typer import Argument

import lpquant
from lpquant.cli import options
from lpquant.cli.flags import Flag, Given, Group
from lpquant.cli.inputs import load
from lpquant.cli.output import prepare_output, show
from lpquant.errors import InputError

EXAMPLES = """
  lpquant fit engel "foodexp ~ income" --tau 0.1,0.5,0.9 --save food.json
  lpquant predict food.json engel --interval --keep income
  lpquant predict food.json engel --centile --output centiles.csv
"""

Model = Annotated[str, Argument(metavar="MODEL", help="A file from lpquant fit --save.")]
PREDICTION = Group(
    "What to write",
    interval=Flag(bool, "", "Add confidence intervals for each quantile, from the saved errors."),
    level=options.ERRORS.flags["level"],
    rearrange=Flag(bool, "", "Sort each row's quantiles, so that they cannot cross."),
    centile=Flag(bool, "", "Add the tau at which each row's response lies. FILE must hold it."),
    keep=Flag(list[str], "COLUMN", "Copy this column of FILE, such as an id. May be repeated."),
)


def run(
    model: Model,
    file: options.File,
    asked: Annotated[Given, PREDICTION],
    output: Annotated[Given, options.OUTPUT],
    reading: Annotated[Given, options.ONE_FILE],
) -> None:
    """Predict each row of FILE from a saved model."""
    import pandas as pd

    from lpquant.design import resolve_column
    from lpquant.report import Table
    from lpquant.results.protocol import title_of

    prepare_output(output, [model, file])
    if "interval" not in asked:
        asked.refuse("without --interval", "level")
    fit = lpquant.load(model)
    keep, centile = asked.pop("keep", []), asked.pop("centile", False)
    data = load(file, _needs(fit.model, keep, centile), reading)
    rows = data if fit.model.design is not None else data[list(fit.model.terms)]

    found = pd.DataFrame(fit.predict(rows, **asked))
    if fit.several:
        names = (name if isinstance(name, tuple) else ("estimate", name) for name in found)
        found.columns = [f"{part}_{tau:.12g}" for part, tau in names]
    notes = []
    if centile:
        found["centile"] = centiles = fit.centile(rows)
        notes += centiles.attrs.get("notes", [])
    if missing := int(found.iloc[:, 0].isna().sum()):
        notes.append(
            f"No prediction for {missing:,} row{'s' * (missing > 1)} with a missing value."
        )
    kept = data[list(dict.fromkeys(resolve_column(data, name) for name in keep))]
    body = pd.concat([kept, found], axis=1)
    body = body if keep else body.rename_axis("row")
    heading = [title_of(fit), fit.model.describe_rows()]
    heading += (
        fit.summary(level=asked.get("level", 0.95)).heading[-2:] if "interval" in asked else []
    )
    show(Table(body, heading, notes), output)


def _needs(model: Any, keep: list[str], with_response: bool) -> dict[str, Any]:
    """The columns to read. Those that were text, or are only copied, stay as they are written."""
    from lpquant.design import factor_columns, formula_columns

    if model.design is not None:
        spec = model.design.spec
        used = [*spec.variables, *(formula_columns(spec.formula) if with_response else ())]
        labels = factor_columns(spec.formula)
        text = [name for name in spec.variables if spec.kinds[name].name == "text"]
    elif model.names is None or with_response:
        raise InputError(
            "This model was fitted to arrays, so it does not name the columns to read."
        )
    else:
        used, labels, text = list(model.terms), (), []
    text += [name for name in keep if name not in used]
    return {"columns": list(dict.fromkeys([*used, *keep])), "labels": labels, "text": text}

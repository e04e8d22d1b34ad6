"""Options as data. Each is declared once, in a group, under the keyword that the library takes.

A command annotates a parameter as ``Annotated[Given, GROUP]``, and receives the options of that
group which the user set. The library's own defaults serve for the others.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import wraps
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

from lpquant.errors import InputError

Columns = Callable[[Any], Iterable[str]]


@dataclass(frozen=True)
class Flag:
    """One option.

    Attributes
    ----------
    kind : type
        Such as ``str``; ``bool`` for a switch; ``list[str]`` for one that may be repeated.
    metavar, help : str
    names : str
        How it is typed, such as "--tau -t", if that is not its keyword.
    read : callable
        From what was typed to what the library takes.
    numbers, labels : callable
        From that value to the columns that must be read: as they are, or only to name groups.
    in_memory : bool
        Whether to refuse it for a folder or a pattern, before reading them.
    under : str
        A heading of its own in ``--help``, after those of the groups.
    """

    kind: Any
    metavar: str
    help: str
    _: KW_ONLY
    names: str = ""
    read: Callable[[Any], Any] = lambda value: value
    numbers: Columns = lambda _: ()
    labels: Columns = lambda _: ()
    in_memory: bool = False
    under: str = ""


def named(value: str | list[str]) -> list[str]:
    """For `Flag.numbers` and `Flag.labels`: the value is a column's name, or a list of them."""
    return [value] if isinstance(value, str) else value


class Group:
    """Options that go to one place, under the heading that they have in ``--help``."""

    def __init__(self, heading: str, /, **flags: Flag) -> None:
        self.heading, self.flags = heading, flags

    def only(self, *keywords: str) -> "Group":
        return Group(self.heading, **{keyword: self.flags[keyword] for keyword in keywords})

    def names(self, keyword: str) -> list[str]:
        return self.flags[keyword].names.split() or [f"--{keyword.replace('_', '-')}"]


class Given(dict[str, Any]):
    """The options of a group that the user set, by the library's keywords."""

    def __init__(self, group: Group, typed: dict[str, Any]) -> None:
        self.group = group
        for keyword, value in typed.items():
            if value is not None and value is not False and value != []:
                self[keyword] = group.flags[keyword].read(value)

    def flags(self) -> Iterator[tuple[str, Flag, Any]]:
        return ((keyword, self.group.flags[keyword], value) for keyword, value in self.items())

    def refuse(self, reason: str, *keywords: str) -> None:
        """Raise if any of these options is set, or with none named, any at all."""
        for keyword in self:
            if keyword in keywords or not keywords:
                name = self.group.names(keyword)[0]
                raise InputError(f"{name} does not apply {reason}. Leave it out.")


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each group's options as parameters, and gather them again for the command."""
    groups: dict[str, Group] = {}
    parameters: list[inspect.Parameter] = []
    apart: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        group = getattr(parameter.annotation, "__metadata__", [None])[0]
        if isinstance(group, Group):
            groups[name] = group
            for key, flag in group.flags.items():
                (apart if flag.under else parameters).append(
                    _parameter(f"{name}_{key}", group, key)
                )
        else:
            parameters.append(parameter)
    parameters += apart

    @wraps(command)
    def run(**typed: Any) -> None:
        given = {
            name: Given(group, {key: typed.pop(f"{name}_{key}") for key in group.flags})
            for name, group in groups.items()
        }
        command(**typed, **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameter(name: str, group: Group, keyword: str) -> inspect.Parameter:
    flag = group.flags[keyword]
    heading = flag.under or group.heading
    shown: Any = {"metavar": flag.metavar, "help": flag.help, "rich_help_panel": heading}
    kind, default = (bool, False) if flag.kind is bool else (flag.kind | None, None)
    annotation = Annotated[kind, Option(*group.names(keyword), **shown)]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


class GroupedHelp(TyperCommand):
    """Plain ``--help``, with each group under its heading and the examples as they are written."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            other = "Arguments" if parameter.param_type_name == "argument" else "Other"
            heading = getattr(parameter, "rich_help_panel", None) or other
            sections.setdefault(heading, []).extend(filter(None, [parameter.get_help_record(ctx)]))
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        formatter.write(f"\nExamples:{self.epilog}")

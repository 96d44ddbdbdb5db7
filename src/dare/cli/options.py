"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any

import typer

from dare.errors import DareError


def _hold_to_budget(context: typer.Context, memory_mb: float | None) -> float | None:
    """The process is the command's own, so its readers and methods answer to the budget as well as its frames."""
    if memory_mb is not None:
        from dare.memory import budget

        context.with_resource(budget(memory_mb))
    return memory_mb


Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Method = Annotated[
    str | None, typer.Option(help="adaptive (the default), dare, plus, tensor or neural.", show_default=False)
]
Device = Annotated[str, typer.Option(help="auto, cpu or cuda.")]
MemoryMb = Annotated[
    float | None,
    typer.Option(callback=_hold_to_budget, help="Budget for peak memory, at least 300. Default: half of what is free."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="An option of the method, such as radius_mm=0.25."),
]

Command = Callable[..., Any]


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """The method options given as `--set NAME=VALUE`."""
    import json

    options: dict[str, Any] = {}
    for pair in pairs or []:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise DareError(f"--set takes NAME=VALUE, such as radius_mm=0.25, not {pair!r}.")
        if name in ("method", "device"):
            raise DareError(f"The {name} is not an option of a method. Write --{name} {text}.")
        for parse in (json.loads, float, str):
            try:
                options[name.replace("-", "_")] = parse(text.lower() if text in ("True", "False") else text)
                break
            except ValueError:
                continue
    return options


def option_group(
    parameter: str, gather: Callable[..., Any], only: Collection[str] | None = None
) -> Callable[[Command], Command]:
    """A decorator that gives a command `gather`'s options, or `only` some, and passes its result as `parameter`."""
    declared = inspect.signature(gather).parameters
    shared = [declared[name].replace(kind=inspect.Parameter.KEYWORD_ONLY) for name in only or declared]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**given: Any) -> Any:
            gathered = gather(**{p.name: given.pop(p.name) for p in shared})
            return command(**given, **{parameter: gathered})

        own = [p.replace(kind=p.KEYWORD_ONLY) for p in inspect.signature(command).parameters.values()]
        parameters = [p for p in own if p.name != parameter] + shared
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
        return wrapper

    return decorate

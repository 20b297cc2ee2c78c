"""Typed settings: one dataclass field gives a flag, its default, its help and its checks."""

import dataclasses
import math
import re
import sys
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from absl import flags

from shared.errors import UserError

T = TypeVar("T")
Values = dict[str, Any]

_DEFINE: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_bool,
    float: flags.DEFINE_float,
    int: flags.DEFINE_integer,
    str: flags.DEFINE_string,
}
_KIND_NAMES = {bool: "true or false", float: "a number", int: "a whole number", str: "text"}
# For each defined flag, its heading in --help. For each alias, the flag that it stands for.
GROUPS: dict[str, str] = {}
ALIASES: dict[str, str] = {}


def setting(
    default: Any,
    help: str = "",
    *,
    minimum: float | None = None,
    below: float | None = None,
    choices: Sequence[Any] = (),
) -> Any:
    """A dataclass field of type bool, int, float or str, or one of them or None."""
    rules = {"help": help, "minimum": minimum, "below": below, "choices": choices}
    return dataclasses.field(default=default, metadata=rules)


def names(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


def _kind(field: dataclasses.Field[Any]) -> Any:
    return (typing.get_args(field.type) or [field.type])[0]


def define_flags(
    cls: Any,
    *,
    only: Iterable[str] | None = None,
    defaults: Mapping[str, Any] | None = None,
    aliases: Mapping[str, str] | None = None,
) -> None:
    """Defines a flag per field of `cls`. `aliases` maps another spelling to a field's name."""
    wanted = set(names(cls) if only is None else only)
    for field in dataclasses.fields(cls):
        if field.name in wanted:
            choices = ", ".join(repr(choice) for choice in field.metadata["choices"])
            _DEFINE[_kind(field)](
                field.name,
                (defaults or {}).get(field.name, field.default),
                field.metadata["help"] + (f" One of {choices}." if choices else ""),
                # --help lists the main module's flags only.
                module_name=sys.argv[0],
            )
            GROUPS[field.name] = re.sub(r"\B([A-Z])", r" \1", cls.__name__).capitalize()
    for alias, name in (aliases or {}).items():
        flags.DEFINE_alias(alias, name, module_name=sys.argv[0])
        ALIASES[alias] = name


def typed_flags() -> Values:
    """The flags that the user gave, so that they can outrank saved settings and presets."""
    return {name: flags.FLAGS[name].value for name in GROUPS if flags.FLAGS[name].present}


def build(cls: type[T], values: Mapping[str, Any]) -> T:
    """Makes `cls` from those of `values` that are its fields, and checks each."""
    fields = dataclasses.fields(typing.cast(Any, cls))
    return cls(**{f.name: _checked(f, values[f.name]) for f in fields if f.name in values})


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    kind, rules = _kind(field), field.metadata
    if value is None and field.default is None:
        return None
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or (kind is float and not math.isfinite(value)):
        rule = _KIND_NAMES[kind]
    elif rules["choices"] and value not in rules["choices"]:
        rule = " or ".join(repr(choice) for choice in rules["choices"])
    elif rules["minimum"] is not None and value < rules["minimum"]:
        rule = f"at least {rules['minimum']}"
    elif rules["below"] is not None and value >= rules["below"]:
        rule = f"below {rules['below']}"
    else:
        return value
    raise UserError(f"{field.name} is {value!r}, but must be {rule}.")


def flatten(*groups: Any) -> Values:
    return {name: value for group in groups for name, value in dataclasses.asdict(group).items()}

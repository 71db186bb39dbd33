"""TOML that people write, checked against dataclasses. A mistake is named with its likely fix."""

import dataclasses
import difflib
import math
import os
import tomllib
import types
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TypeVar

from sightmark_protocol.errors import ArgumentError, SettingsError

_Settings = TypeVar("_Settings")
_MAX_BYTES = 2**20
_WANTED = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    Path: "a path in quotes",
}


def read_text(path: Path, most_bytes: int = _MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
        if len(data) > most_bytes:
            raise SettingsError(f"{path}: larger than the limit of {most_bytes >> 20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise SettingsError(f"{path}: {str(error.strerror).lower()}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: not UTF-8 text") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "; text needs quotes, and a number a decimal point" * ("value" in str(error).lower())
        raise SettingsError(f"{path}: not valid TOML: {error}{hint}") from None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    known = list(choices)
    close = difflib.get_close_matches(word.lower(), known, 1, 0.6)
    close = close or [name for name in known if word.lower() in name or name in word.lower()]
    return f"did you mean {close[0]}?" if close else f"the choices are {', '.join(known)}"


def fill(cls: type[_Settings], table: Any, place: str, folder: Path) -> _Settings:
    """`place` names the table in messages. Relative paths start from `folder`."""
    if not isinstance(table, dict):
        raise SettingsError(f"{place} must be a [section] of its own")
    hints = typing.get_type_hints(cls)
    fields = {
        field.name: field
        for field in dataclasses.fields(typing.cast(Any, cls))
        if field.metadata.get("is_key", True)
    }
    prefix = f"{place}." if place else ""
    values = {}
    for key, value in table.items():
        if (name := key.lower().replace("-", "_")) not in fields:
            raise SettingsError(f"{prefix}{key} is no setting; {did_you_mean(name, fields)}")
        if name in values:
            raise SettingsError(f"{prefix}{name} is given twice")
        values[name] = _convert(value, hints[name], prefix + name, folder)
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory:  # it has neither
            raise SettingsError(f"{prefix}{name} is missing")
    try:
        return cls(**values)
    except ValueError as error:
        raise SettingsError(f"{prefix}{error}") from None


def require(is_met: object, complaint: str) -> None:
    """For `__post_init__`. The complaint starts with the key."""
    if not is_met:
        raise ArgumentError(complaint)


def _convert(value: Any, wanted: Any, place: str, folder: Path) -> Any:
    origin, arguments = typing.get_origin(wanted), typing.get_args(wanted)
    if wanted is Any:
        return value
    if origin in (types.UnionType, typing.Union):
        return _convert(value, arguments[0], place, folder)
    if origin is Literal:
        choices = {str(choice).lower(): choice for choice in arguments}
        if str(value).lower() not in choices:
            raise SettingsError(f"{place} cannot be {value!r}; {did_you_mean(str(value), choices)}")
        return choices[str(value).lower()]
    if origin is tuple:
        items = value if isinstance(value, list) else [value]
        if arguments[-1] is not Ellipsis and len(items) != len(arguments):
            raise SettingsError(f"{place} must be a list of {len(arguments)}, in square brackets")
        if dataclasses.is_dataclass(arguments[0]):
            return tuple(
                _convert(item, arguments[0], f"{place}[{number}]", folder)
                for number, item in enumerate(items, 1)
            )
        return tuple(_convert(item, arguments[0], place, folder) for item in items)
    if isinstance(wanted, type) and dataclasses.is_dataclass(wanted):
        return fill(wanted, value, place, folder)
    if wanted is float and type(value) in (int, float) and math.isfinite(value):
        return float(value)
    if wanted is Path and isinstance(value, str):
        return folder / os.path.expanduser(value)  # noqa: PTH111  # Path's own can raise
    if wanted is str and type(value) is int:  # such as a camera's number
        return str(value)
    if type(value) is not wanted or wanted is float:
        raise SettingsError(f"{place} must be {_WANTED[wanted]}, not {value!r}")
    return value

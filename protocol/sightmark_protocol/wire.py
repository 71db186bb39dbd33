"""Messages as msgpack maps, checked against their dataclasses on the way in."""

import dataclasses
import functools
import math
import types
import typing
from typing import Any, Literal

import msgpack

from sightmark_protocol import limits
from sightmark_protocol.errors import ProtocolError
from sightmark_protocol.messages import (
    VERSION,
    ErrorCode,
    ErrorReply,
    Message,
    RecognizeReply,
    RecognizeRequest,
    StatusReply,
    StatusRequest,
)

_CLASSES: dict[str, type[Message]] = {
    "status": StatusRequest,
    "status_reply": StatusReply,
    "recognize": RecognizeRequest,
    "recognize_reply": RecognizeReply,
    "error": ErrorReply,
}
_NAMES = {cls: name for name, cls in _CLASSES.items()}
_field_types = functools.cache(typing.get_type_hints)


def encode(message: Message) -> bytes:
    envelope = {"version": VERSION, "type": _NAMES[type(message)], **vars(message)}
    data: bytes = msgpack.packb(envelope, default=vars)
    if len(data) > limits.MAX_MESSAGE_BYTES:
        raise ProtocolError(
            ErrorCode.TOO_LARGE,
            f"the message has {len(data)} bytes; the limit is {limits.MAX_MESSAGE_BYTES}",
            message.request_id,
        )
    return data


def decode(data: bytes) -> Message:
    """Parse one message, ignoring fields that this version does not know."""
    request_id = 0
    try:
        fields = msgpack.unpackb(
            data, max_array_len=limits.MAX_LIST_ITEMS, max_map_len=limits.MAX_LIST_ITEMS
        )
        if not isinstance(fields, dict):
            raise ValueError("a message must be a msgpack map")
        request_id = _convert(fields.get("request_id"), int, "request_id")
        version = _convert(fields.get("version"), int, "version")
        if version != VERSION:
            raise ProtocolError(
                ErrorCode.VERSION_MISMATCH,
                f"protocol version {version} met version {VERSION}; upgrade the older side",
                request_id,
            )
        name = _convert(fields.get("type"), Literal[*_CLASSES], "type")
        return _convert(fields, _CLASSES[name], name)
    except ValueError as error:
        cause = str(error) or "not msgpack"
        raise ProtocolError(ErrorCode.BAD_MESSAGE, f"bad message: {cause}", request_id) from None


def _convert(value: Any, expected: Any, path: str) -> Any:
    origin, arguments = typing.get_origin(expected), typing.get_args(expected)
    if origin is types.UnionType:
        return None if value is None else _convert(value, arguments[0], path)
    if origin is Literal:
        if value not in arguments:
            raise ValueError(f"{path} must be one of {', '.join(arguments)}")
        return value
    if origin is tuple:
        return _convert_list(value, arguments, path)
    if dataclasses.is_dataclass(expected):
        return _convert_map(value, expected, path)
    if expected is float and type(value) in (int, float):
        if not math.isfinite(value):
            raise ValueError(f"{path} must be finite")
        return float(value)
    if type(value) is not expected:
        raise ValueError(f"{path} must be of type {expected.__name__}")
    return value


def _convert_list(value: Any, item_types: tuple[Any, ...], path: str) -> tuple[Any, ...]:
    if not isinstance(value, list):
        raise ValueError(f"{path} must be a list")
    if item_types[-1] is not Ellipsis and len(value) != len(item_types):
        raise ValueError(f"{path} must have {len(item_types)} items")
    return tuple(_convert(item, item_types[0], path) for item in value)


def _convert_map(value: Any, cls: Any, path: str) -> Any:
    if not isinstance(value, dict):
        raise ValueError(f"{path} must be a map")
    arguments = {}
    for field in dataclasses.fields(cls):
        field_path = f"{path}.{field.name}"
        if field.name in value:
            expected = _field_types(cls)[field.name]
            arguments[field.name] = _convert(value[field.name], expected, field_path)
        elif field.default is dataclasses.MISSING:
            raise ValueError(f"{field_path} is missing")
    return cls(**arguments)

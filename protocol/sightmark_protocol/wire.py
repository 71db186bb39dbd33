"""Messages as msgpack maps, checked against their dataclasses on the way in."""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Callable
from typing import Any, Literal

import msgpack

from sightmark_protocol import limits, messages
from sightmark_protocol.errors import ProtocolError
from sightmark_protocol.messages import VERSION, ErrorCode, Message

_CLASSES: dict[str, type[Message]] = {
    "status": messages.StatusRequest,
    "status_reply": messages.StatusReply,
    "recognize": messages.RecognizeRequest,
    "recognize_reply": messages.RecognizeReply,
    "details": messages.DetailsRequest,
    "details_reply": messages.DetailsReply,
    "list": messages.ListRequest,
    "list_reply": messages.ListReply,
    "picture": messages.PictureRequest,
    "picture_reply": messages.PictureReply,
    "add": messages.AddRequest,
    "add_reply": messages.AddReply,
    "remove": messages.RemoveRequest,
    "remove_reply": messages.RemoveReply,
    "error": messages.ErrorReply,
}
_NAMES = {cls: name for name, cls in _CLASSES.items()}
_parts: Callable[[Any], Any] = functools.cache(
    lambda hint: (typing.get_origin(hint), typing.get_args(hint))
)
_field_types = functools.cache(typing.get_type_hints)


def type_name(message: Message) -> str:
    return _NAMES[type(message)]


def encode(message: Message) -> bytes:
    envelope = {"version": VERSION, "type": type_name(message), **vars(message)}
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
        fields = unpack(data)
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


def unpack(data: bytes) -> Any:
    """Raises ValueError. A byte can stand for a list that takes sixty, so items are counted."""
    items = 0

    def counted(container: Any) -> Any:
        nonlocal items
        items += 1 + len(container)
        if items > limits.MAX_MESSAGE_ITEMS:
            raise ValueError(f"it has over {limits.MAX_MESSAGE_ITEMS} items")
        return container

    try:
        return msgpack.unpackb(
            data, max_array_len=limits.MAX_LIST_ITEMS, max_map_len=limits.MAX_LIST_ITEMS,
            list_hook=counted, object_hook=counted, strict_map_key=False,
        )  # fmt: skip
    except TypeError:
        raise ValueError("a map's key is a list or a map") from None


def _convert(value: Any, expected: Any, path: str) -> Any:
    origin, arguments = _parts(expected)
    if origin in (types.UnionType, typing.Union):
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

"""The core's whole state as bytes. Loading makes only the core's own classes, and runs no code."""

import enum
import functools
import hashlib
import json
import sys
import zlib
from collections import deque
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from sightmark_edge.core import Core
from sightmark_protocol.errors import SourceError

_MODULES = (
    "sightmark_edge.calibration", "sightmark_edge.core", "sightmark_edge.events",
    "sightmark_edge.fusion.", "sightmark_edge.results", "sightmark_edge.tracking.",
    "sightmark_protocol.alignment", "sightmark_protocol.messages", "sightmark_protocol.patches",
    "sightmark_protocol.pictures",
)  # fmt: skip
_PLAIN = frozenset({int, float, bool, str, bytes, type(None)})
_MAX_CHANGING_BYTES = 4096  # larger arrays are pictures and tables, which are never written to
_MAX_STATE_BYTES = 2**30


def capture(core: Core) -> Any:
    """A copy that further steps do not change. It is quick; `pack` does the rest, in any thread.

    Whatever can be shared becomes a list of its kind and its parts.
    """
    numbers: dict[int, int] = {}

    def copy(value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN or isinstance(value, np.generic):
            return value
        if kind is tuple:
            return tuple(map(copy, value))
        if isinstance(value, enum.Enum):
            return ["member", _name(kind), value.name]
        if id(value) in numbers:
            return ["same", numbers[id(value)]]
        numbers[id(value)] = len(numbers)
        if kind is np.ndarray:
            return ["array", value if value.nbytes > _MAX_CHANGING_BYTES else value.copy("K")]
        if kind is list or kind is deque:
            is_numbers = value and type(value[0]) in (int, tuple)  # as in the gyro's long log
            items = list(value if is_numbers else map(copy, value))
            return ["list", items] if kind is list else ["deque", items, value.maxlen]
        if kind is dict:
            return ["dict", [copy(part) for pair in value.items() for part in pair]]
        return ["object", _name(kind), {name: copy(part) for name, part in vars(value).items()}]

    return copy(core)


def pack(captured: Any) -> bytes:
    return zlib.compress(msgpack.packb(captured, default=_packable, strict_types=True), 1)


def restore(state: bytes) -> Core:
    made: list[Any] = []

    def build(node: Any) -> Any:
        if not isinstance(node, list):
            return node
        kind, first, *rest = node
        if kind in ("tuple", "scalar", "member", "same"):
            return _unshared(kind, first, rest, made, build)
        place = len(made)
        made.append(None)  # the state has no cycles, so nothing asks for it before it is done
        made[place] = _shared(kind, first, rest, build)
        return made[place]

    try:
        core = build(msgpack.unpackb(zlib.decompressobj().decompress(state, _MAX_STATE_BYTES)))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, zlib.error):
        core = None
    if not isinstance(core, Core):
        raise SourceError("a checkpoint of this trace is damaged")
    return core


def digest(settings: dict[str, Any]) -> str:
    """A saved state fits only the code and the settings that made it."""
    return hashlib.sha256(_code() + json.dumps(settings).encode()).hexdigest()[:16]


@functools.cache
def _code() -> bytes:
    code = hashlib.sha256()
    for name in _MODULES:
        package, _, module = name.partition(".")
        folder = Path(sys.modules[package].__path__[0])
        for path in sorted(folder.glob(module.replace(".", "/*") + ".py")):
            code.update(path.read_bytes())
    code.update(Path(__file__).read_bytes())
    return code.digest()


def _unshared(kind: str, first: Any, rest: list[Any], made: list[Any], build: Any) -> Any:
    if kind == "tuple":
        return tuple(map(build, first))
    if kind == "scalar":
        return np.frombuffer(rest[0], first)[0]
    return _class(first)[rest[0]] if kind == "member" else made[first]


def _shared(kind: str, first: Any, rest: list[Any], build: Any) -> Any:
    if kind == "array":
        dtype, shape, order, data = first
        return np.frombuffer(data, dtype).reshape(shape).copy().transpose(np.argsort(order))
    if kind == "object":
        value = object.__new__(_class(first))
        vars(value).update({name: build(part) for name, part in rest[0].items()})
        return value
    items = list(map(build, first))
    if kind == "dict":
        return dict(zip(items[::2], items[1::2], strict=True))
    return deque(items, rest[0]) if kind == "deque" else items


def _packable(value: Any) -> list[Any]:
    if type(value) is tuple:
        return ["tuple", list(value)]
    if isinstance(value, np.generic):
        return ["scalar", value.dtype.str, value.tobytes()]
    # The order in memory decides the order of sums, and so their last bits.
    order = np.argsort([-abs(stride) for stride in value.strides], kind="stable").tolist()
    stored = value.transpose(order)
    return [stored.dtype.str, list(stored.shape), order, stored.tobytes()]


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__name__}"


def _class(name: str) -> Any:
    module, _, inner = name.partition(":")
    kind = getattr(sys.modules[module], inner)
    if not (module.startswith(_MODULES) and isinstance(kind, type) and kind.__module__ == module):
        raise ValueError(name)
    return kind

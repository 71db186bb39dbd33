"""CURVE keys: those that a server or publisher admits, and those that this device connects with."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import zmq
from zmq.utils import z85

from sightmark_protocol import durable, limits
from sightmark_protocol.errors import KeysError

Role = Literal["query", "admin"]
_Value = TypeVar("_Value")
_CODE = re.compile(r"sm1-([0-9a-f]{64})-([0-9a-f]{64})")


@dataclass(frozen=True, repr=False)
class Pairing:
    """All that a device needs to connect. Keys are 32 raw bytes."""

    server_public: bytes
    secret: bytes

    @classmethod
    def from_code(cls, code: str) -> "Pairing":
        if not (match := _CODE.fullmatch("".join(str(code).split()).lower())):
            raise KeysError("that is not a whole pairing code; `sightmark keys add` prints one")
        return cls(*map(bytes.fromhex, match.groups()))

    @property
    def code(self) -> str:
        return f"sm1-{self.server_public.hex()}-{self.secret.hex()}"


@dataclass(frozen=True)
class PairedDevice:
    name: str
    role: Role
    key: str  # its public one, in hexadecimal


class Keyring:
    """The own secret and the allow-list of a catalogue, or of a device that publishes events."""

    def __init__(self, owner: Path) -> None:
        self.folder = owner / "keys"

    def secret(self) -> bytes:
        """Made on first use."""
        path = self.folder / "own.secret"
        if not path.exists():
            with _changing(self.folder):
                if not path.exists():  # another process may have been first
                    durable.replace_text(path, _new_secret().hex())
        return _read(path, lambda text: Pairing.from_code(f"sm1-{text}-{text}").secret)

    def add(self, name: str, role: Role) -> Pairing:
        """Only the public half of the device's key is kept."""
        if not name.strip() or not name.isprintable() or len(name) > limits.MAX_NAME_CHARACTERS:
            raise KeysError(f"a device's name needs 1 to {limits.MAX_NAME_CHARACTERS} characters")
        pairing = Pairing(public_of(self.secret()), _new_secret())
        path = self.folder / f"{public_of(pairing.secret).hex()}.json"
        with _changing(self.folder):
            if any(device.name == name for device in self.devices().values()):
                raise KeysError(f"{name!r} has a key already; revoke it, or choose another name")
            durable.replace_text(path, json.dumps({"name": name, "role": role}))
        return pairing

    def revoke(self, name: str) -> None:
        keys = [key for key, device in self.devices().items() if device.name == name]
        if not keys:
            raise KeysError(f"no device is called {name!r}")
        with _changing(self.folder):
            for key in keys:
                (self.folder / f"{key}.json").unlink()

    def devices(self) -> dict[str, PairedDevice]:
        """By key."""
        found = (self.device(path.stem) for path in sorted(self.folder.glob("*.json")))
        return {device.key: device for device in found if device}

    def device(self, key: str) -> PairedDevice | None:
        """None unless its file is there and sound, so that any doubt locks a device out."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            about = json.loads((self.folder / f"{key}.json").read_bytes())
            return PairedDevice(str(about["name"]), about["role"], key)
        return None


def device_folder() -> Path:
    """Where this device keeps its pairings, and the keyring of its events."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("SIGHTMARK_HOME") or config / "sightmark")


def remember(endpoint: str, pairing: Pairing) -> None:
    path = _pairing_path(endpoint)
    with _changing(path.parent):
        durable.replace_text(path, pairing.code)


def pairing_for(endpoint: str) -> Pairing | None:
    path = _pairing_path(endpoint)
    return _read(path, Pairing.from_code) if path.exists() else None


def public_of(secret: bytes) -> bytes:
    return z85.decode(zmq.curve_public(z85.encode(secret)))


def _new_secret() -> bytes:
    return z85.decode(zmq.curve_keypair()[1])


def _pairing_path(endpoint: str) -> Path:
    return device_folder() / "paired" / re.sub(r"[^\w.-]+", "_", endpoint.lower())


def _read(path: Path, parse: Callable[[str], _Value]) -> _Value:
    try:
        return parse(path.read_text("ascii"))
    except (OSError, ValueError, KeysError):
        raise KeysError(f"the key in {path} cannot be read") from None


@contextlib.contextmanager
def _changing(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with durable.locked(folder):
            yield
        durable.sync_folders([folder, folder.parent])
    except OSError as error:
        raise KeysError(f"cannot change the keys in {folder}: {error.strerror}") from None

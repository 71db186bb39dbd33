"""Asking a service politely: one request at a time, within its limits, at its own hosts."""

import contextlib
import email.utils
import json
import logging
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import httpx

from sightmark_protocol import __version__
from sightmark_protocol.endpoints import is_loopback
from sightmark_protocol.errors import ArgumentError, SightmarkError

_CONTACT = re.compile(r"[!-'*-~]+@[!-'*-~]+\.\w+|https?://[!-'*-~]+\.[!-'*-~]+")
_MAX_REPLY_BYTES = 32 * 2**20
_TIMEOUT_S, _WHOLE_REPLY_S = 30, 180
_ATTEMPTS, _REDIRECTS = 6, 4
_LEAST_WAIT_S, _LONGEST_WAIT_S = 5.0, 900.0
_log = logging.getLogger(__name__)


class ServiceError(SightmarkError):
    """The service is away, or refuses us. What was fetched so far is kept."""


class LongWaitError(ServiceError):
    """It asks for a longer pause than a run should sit through."""


class RefusedError(SightmarkError):
    """This one request gives nothing, now or later."""


class BusyError(Exception):
    """From a reply's reader: ask again."""


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


@dataclass(frozen=True)
class Access:
    contact: str  # the operator's e-mail address or page, which the services ask for
    flickr_key: str | None = None
    language: str = "en"  # Wikipedia's
    api: str | None = None  # a mirror or mock of the photo service
    wikipedia_api: str | None = None
    per_minute: float | None = None  # more than a service allows counts only for such a one
    clock: Clock = time

    def __post_init__(self) -> None:
        if not _CONTACT.fullmatch(self.contact):
            raise ArgumentError("the contact must be your e-mail address or web page")
        if not re.fullmatch(r"[a-z]{2,12}(-[a-z]{1,12}){0,2}", self.language):
            raise ArgumentError("the language must be a Wikipedia's code, such as en or de")
        if not all(
            re.match(r"https?://\w", api) for api in filter(None, (self.api, self.wikipedia_api))
        ):
            raise ArgumentError("an API's address must start with https:// or http://")
        if self.per_minute is not None and not self.per_minute > 0:
            raise ArgumentError("per_minute must be positive")

    def __repr__(self) -> str:
        return f"Access({self.contact!r})"


class Pace:
    def __init__(self, per_minute: float, clock: Clock) -> None:
        self._step_s, self._clock, self._next_s = 60 / per_minute, clock, 0.0

    def wait(self) -> None:
        self._clock.sleep(max(self._next_s - self._clock.monotonic(), 0))
        self._next_s = self._clock.monotonic() + self._step_s

    def hold(self, seconds: float) -> None:
        self._next_s = max(self._next_s, self._clock.monotonic() + seconds)


class Web:
    def __init__(
        self, access: Access, api: str, own_api: str | None, hosts: str, paces: tuple[Pace, Pace]
    ) -> None:
        """`hosts` is a pattern for those that have its pictures. The paces are for calls, and for
        pictures."""
        self._api, self._hosts, self._paces = httpx.URL(own_api or api), hosts, paces
        self._is_own = own_api is not None
        self._client = httpx.Client(
            headers={"User-Agent": f"sightmark/{__version__} ({access.contact})"},
            timeout=_TIMEOUT_S,
            trust_env=not is_loopback(self._api.host),
        )

    def ask(self, parameters: Mapping[str, Any], read: Callable[[Any], Any]) -> Any:
        """`read` gets the reply's JSON, in which these services put their errors."""

        def parsed(data: bytes) -> Any:
            try:
                return read(json.loads(data))
            except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
                raise BusyError("its reply is not JSON") from None

        try:
            return self._get(self._api.copy_merge_params(parameters), self._paces[0], parsed)
        except _HttpRefusedError as error:
            raise ServiceError(f"{self._api.host}: {error}") from None

    def download(self, address: str) -> bytes:
        try:
            return self._get(self._own(httpx.URL(address)), self._paces[1], bytes)
        except httpx.InvalidURL:
            raise RefusedError("its address is not valid") from None

    def close(self) -> None:
        self._client.close()

    def _own(self, url: httpx.URL) -> httpx.URL:
        is_own = (url.scheme, url.netloc) == (self._api.scheme, self._api.netloc)
        if not self._is_own and url.scheme == "https" and url.port is None:
            is_own = is_own or re.fullmatch(self._hosts, url.host) is not None
        if not is_own or url.userinfo:
            raise RefusedError("it is not on the service's own hosts")
        if "photo_unavailable" in url.path:
            raise RefusedError("it is a placeholder")
        return url

    def _get(self, url: httpx.URL, pace: Pace, read: Callable[[bytes], Any]) -> Any:
        for attempt in range(_ATTEMPTS):
            headers: Mapping[str, str] = {}
            try:
                status, headers, data = self._follow(url, pace)
                if status == 200:
                    return read(data)
                if status != 429 and status < 500:
                    raise _HttpRefusedError(f"it answers HTTP {status}")
                cause = f"HTTP {status}"
            except (httpx.RequestError, BusyError) as error:
                cause = str(error) or type(error).__name__
            wait_s = max(_retry_after(headers), _LEAST_WAIT_S * 2**attempt)
            if wait_s > _LONGEST_WAIT_S:
                raise LongWaitError(
                    f"{url.host} asks us to wait {wait_s / 60:.0f} minutes; run this again then"
                )
            if attempt + 1 < _ATTEMPTS:
                _log.warning("%s: %s; trying again in %.0f s", url.host, cause, wait_s)
            for each in self._paces:
                each.hold(wait_s)
        raise ServiceError(f"{url.host} does not answer ({cause}); run this again to go on")

    def _follow(self, url: httpx.URL, pace: Pace) -> tuple[int, Mapping[str, str], bytes]:
        for _ in range(_REDIRECTS):
            pace.wait()
            with self._client.stream("GET", url) as response:
                if response.has_redirect_location:
                    url = self._own(url.join(response.headers["location"]))
                    continue
                data, until_s = bytearray(), time.monotonic() + _WHOLE_REPLY_S
                for piece in response.iter_bytes():
                    data += piece
                    if len(data) > _MAX_REPLY_BYTES:
                        raise RefusedError(f"it is larger than {_MAX_REPLY_BYTES >> 20} MiB")
                    if time.monotonic() > until_s:
                        raise BusyError("its reply takes too long")
                return response.status_code, response.headers, bytes(data)
        raise RefusedError("it redirects too often")


class _HttpRefusedError(RefusedError):
    pass


def pace_for(access: Access, allowed_a_minute: float, is_own: bool) -> Pace:
    wanted = access.per_minute or allowed_a_minute
    return Pace(wanted if is_own else min(wanted, allowed_a_minute), access.clock)


def _retry_after(headers: Mapping[str, str]) -> float:
    text = headers.get("retry-after", "").strip()
    with contextlib.suppress(ValueError):
        return (
            float(text)
            if text.isdecimal()
            else email.utils.parsedate_to_datetime(text).timestamp() - time.time()
        )
    return 0.0

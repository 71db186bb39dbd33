"""A phone's browser as the camera of an edge session here.

Each binary message is the length of some JSON, that JSON, and a JPEG. Each gets one reply, and the
page sends no more than two ahead, so it skips frames and never lags.
"""

import asyncio
import contextlib
import dataclasses
import datetime
import secrets
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, HTTPException, Query, WebSocket, WebSocketDisconnect
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field, ValidationError

from sightmark.console.parts import Shared
from sightmark.session import Session
from sightmark_edge.display import scene
from sightmark_edge.events import MILLISECOND
from sightmark_edge.sensors import images
from sightmark_edge.traces.recording import Recording
from sightmark_protocol import geometry
from sightmark_protocol.errors import PictureError, SightmarkError

router = APIRouter(prefix="/api", include_in_schema=False)
MAX_MESSAGE_BYTES = 2 * 2**20
_MAX_PHONES = 8
_MAX_PIXELS = 1920 * 1080
_MAX_TRACES, _TRACE_MB = 20, 500
_TRACES = "traces"
_TraceName = Annotated[str, Query(pattern=r"^phone-[0-9a-f-]+\.mcap$")]
_Value = Annotated[float, Field(gt=-1e12, lt=1e12)]


class _Header(BaseModel):
    ms: _Value  # on the page's clock, like the gyro's samples
    gyro: list[tuple[_Value, _Value, _Value, _Value]] = Field([], max_length=1000)  # ms, then rad/s
    record: bool = False


@router.websocket("/track")
async def track(socket: WebSocket, parts: Shared) -> None:
    await socket.accept()
    if parts.phones >= _MAX_PHONES:
        return await socket.close(1013, f"{_MAX_PHONES} phones are connected already")
    parts.phones += 1
    phone, loop = _Phone(parts.options.server, parts.folder / _TRACES), asyncio.get_running_loop()
    thread = ThreadPoolExecutor(1)
    try:
        with contextlib.suppress(WebSocketDisconnect):
            while (message := await socket.receive())["type"] != "websocket.disconnect":
                if parts.tokens.role_of(socket.state.token) is None:
                    return await socket.close(1008, "this link has been ended; scan a new code")
                reply = await loop.run_in_executor(thread, phone.step, message.get("bytes") or b"")
                await socket.send_json(reply)
    finally:
        parts.phones -= 1
        thread.submit(phone.close)
        thread.shutdown(wait=False)


@router.get("/traces")
def traces(parts: Shared) -> list[dict[str, Any]]:
    files = sorted((parts.folder / _TRACES).glob("phone-*.mcap"), reverse=True)
    return [{"name": file.name, "bytes": file.stat().st_size} for file in files]


@router.get("/trace")
def trace(parts: Shared, name: _TraceName) -> FileResponse:
    """Its name cannot be guessed, so a phone gets only its own."""
    if not (file := parts.folder / _TRACES / name).is_file():
        raise HTTPException(404, "there is no such trace")
    return FileResponse(file, media_type="application/octet-stream", filename=name)


@router.delete("/trace", status_code=204)
def delete_trace(parts: Shared, name: _TraceName) -> None:
    (parts.folder / _TRACES / name).unlink(missing_ok=True)


class _Phone:
    def __init__(self, server: str, traces: Path) -> None:
        self._server, self._traces = server, traces
        self._session: Session | None = None
        self._trace: Path | None = None

    def step(self, message: bytes) -> dict[str, Any]:
        try:
            end = 4 + struct.unpack_from(">I", message)[0]
            return self._track(_Header.model_validate_json(message[4:end]), message[end:])
        except (struct.error, ValidationError):
            return {"error": "not a frame"}
        except (SightmarkError, OSError) as error:
            return {"error": str(error)}

    def close(self) -> None:
        session, self._session, self._trace = self._session, None, None
        if session is not None:
            session.close()

    def _track(self, header: _Header, jpeg: bytes) -> dict[str, Any]:
        if not images.is_jpeg(jpeg) or np.prod(images.size_in_header(jpeg)) > _MAX_PIXELS:
            raise PictureError("a frame must be a JPEG of up to 1920 x 1080")
        frame, saved = images.frame_of(round(header.ms * MILLISECOND), jpeg), None
        if self._session is None or header.record != (self._trace is not None):
            saved = self._trace
            self._session = self._restarted(header.record)
        for ms, *rates in header.gyro:
            self._session.add_imu(round(ms * MILLISECOND), rates)
        result, size = self._session.feed(frame), geometry.size_of(frame.pixels)
        assert result is not None
        problems = filter(None, (result.server_problem, self._session.recording_problem))
        notices = tuple("nothing is enrolled yet" if "is empty" in p else p for p in problems)
        return {
            **dataclasses.asdict(
                scene.Scene(size, scene.marks_of(result.objects, size, np.eye(3)), None, notices)
            ),
            "ids": {found.track: found.id for found in result.objects},
            "imu": result.imu.state,
            "saved": saved and saved.name,
        }

    def _restarted(self, is_recording: bool) -> Session:
        """A trace starts with a fresh session, so that it replays from its first frame."""
        recording = None
        if is_recording:
            self._traces.mkdir(0o700, exist_ok=True)
            if len(list(self._traces.iterdir())) >= _MAX_TRACES:
                raise SightmarkError(f"{_MAX_TRACES} traces are kept; delete some in the console")
            name = f"phone-{datetime.datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(8)}.mcap"
            recording = Recording(self._traces / name, max_mb=_TRACE_MB, about={"source": "phone"})
        self.close()
        self._trace = recording.path if recording else None
        return Session(self._server, record=recording)

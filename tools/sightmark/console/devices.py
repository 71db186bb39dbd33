"""Devices and phones: how they are, and letting them in and out."""

from typing import Annotated, Any

import segno
from fastapi import APIRouter, Body, Request

from sightmark.console import addresses
from sightmark.console.guard import MAX_UPLOAD_BYTES
from sightmark.console.parts import Shared
from sightmark.console.tokens import Role
from sightmark_protocol.endpoints import is_loopback
from sightmark_protocol.keys import Keyring
from sightmark_server.service.devices import list_devices

router = APIRouter(prefix="/api", include_in_schema=False)


@router.get("/session")
async def session(request: Request, parts: Shared) -> dict[str, Any]:
    may_add = request.state.role >= Role.ADDING_PHONE
    return {"catalogue": parts.database.name, "may_add": may_add, "most_bytes": MAX_UPLOAD_BYTES}


@router.get("/devices")
def devices(parts: Shared) -> list[dict[str, Any]]:
    return list_devices(parts.folder)


@router.post("/devices")
def pair(
    parts: Shared, name: Annotated[str, Body()], admin: Annotated[bool, Body()] = False
) -> dict[str, str]:
    return {"code": Keyring(parts.folder).add(name, "admin" if admin else "query").code}


@router.delete("/devices", status_code=204)
def revoke(parts: Shared, name: str) -> None:
    Keyring(parts.folder).revoke(name)


@router.get("/phone-link")
def phone_link(request: Request, parts: Shared, may_add: bool = False) -> dict[str, Any]:
    host = request.url.hostname or ""
    host = addresses.reachable(parts.options.host) if is_loopback(host) else host
    origin = addresses.origin(parts.options, host, request.url.port or request.scope["server"][1])
    link = f"{origin}/phone?token={parts.tokens.of(Role.ADDING_PHONE if may_add else Role.PHONE)}"
    code = segno.make_qr(link).svg_data_uri(scale=6, light="#fff")
    return {"link": link, "code": code, "is_local": is_loopback(host)}


@router.delete("/phone-link", status_code=204)
async def end_phone_links(parts: Shared) -> None:
    parts.tokens.renew_phones()

"""Tell a camera what it is looking at, and keep the answer pinned to the object.

Names are imported on first use, so that a device that only tracks never loads the server's
libraries.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sightmark.catalogue import Catalogue as Catalogue
    from sightmark.client import AsyncClient as AsyncClient
    from sightmark.client import Client as Client
    from sightmark.session import Session as Session
    from sightmark_edge.calibration import Calibration as Calibration
    from sightmark_edge.calibration import Intrinsics as Intrinsics
    from sightmark_edge.calibration_files import read_calibration as read_calibration
    from sightmark_edge.display.overlay import draw_overlay as draw_overlay
    from sightmark_edge.link.subscriber import watch as watch
    from sightmark_edge.models.options import Gate as Gate
    from sightmark_edge.opening import open_source as open_source
    from sightmark_edge.traces.cutting import cut_trace as cut_trace
    from sightmark_edge.traces.recording import Recording as Recording
    from sightmark_protocol.errors import SightmarkError as SightmarkError
    from sightmark_protocol.messages import Position as Position
    from sightmark_server.mining.crawling.area import Area as Area
    from sightmark_server.mining.crawling.crawler import crawl as crawl
    from sightmark_server.mining.crawling.web import Access as Access

_MODULES = {
    "Access": "sightmark_server.mining.crawling.web",
    "Area": "sightmark_server.mining.crawling.area",
    "AsyncClient": "sightmark.client",
    "Calibration": "sightmark_edge.calibration",
    "Catalogue": "sightmark.catalogue",
    "Client": "sightmark.client",
    "Intrinsics": "sightmark_edge.calibration",
    "Position": "sightmark_protocol.messages",
    "Gate": "sightmark_edge.models.options",
    "Recording": "sightmark_edge.traces.recording",
    "Session": "sightmark.session",
    "SightmarkError": "sightmark_protocol.errors",
    "crawl": "sightmark_server.mining.crawling.crawler",
    "cut_trace": "sightmark_edge.traces.cutting",
    "draw_overlay": "sightmark_edge.display.overlay",
    "open_source": "sightmark_edge.opening",
    "read_calibration": "sightmark_edge.calibration_files",
    "watch": "sightmark_edge.link.subscriber",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sightmark' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__

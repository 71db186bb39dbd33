"""Libraries that a plain install leaves out."""

import importlib
from typing import Any

from sightmark_protocol.errors import SightmarkError


def need(extra: str, module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SightmarkError(
            f"this needs {error.name or module}; in a checkout, run: pip install '.[{extra}]'"
        ) from None

"""Keeping query frames, for an operator who asked for that."""

import contextlib
import datetime
import json
import os
import shutil
from pathlib import Path

from sightmark_protocol.messages import RecognizeReply, RecognizeRequest, Reply

_MIN_FREE_BYTES = 2**30  # the catalogue may live on the same disk


class QuerySaver:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, request: RecognizeRequest, reply: Reply) -> None:
        """A frame that cannot be saved is still answered."""
        with contextlib.suppress(OSError):
            if isinstance(reply, RecognizeReply) and (
                shutil.disk_usage(self._folder).free > _MIN_FREE_BYTES
            ):
                name = f"{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%S-%f}-{os.getpid()}"
                answer = {"image": f"{name}.jpg", "objects": [o.as_json() for o in reply.objects]}
                (self._folder / f"{name}.jpg").write_bytes(request.jpeg)
                (self._folder / f"{name}.json").write_text(json.dumps(answer) + "\n")

"""Answers to queries. This opens no socket."""

from sightmark_protocol import geometry, limits, picture_files
from sightmark_protocol.errors import PictureError, ProtocolError
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import (
    DetailsRequest,
    ErrorCode,
    ErrorReply,
    ListRequest,
    PictureRequest,
    Query,
    RecognizedObject,
    RecognizeReply,
    RecognizeRequest,
    Reply,
)
from sightmark_server.catalogue.reader import Reader, Snapshot
from sightmark_server.recognition.findings import Sighting
from sightmark_server.recognition.recognizer import recognize
from sightmark_server.service import sharing


class Handler:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def answer(self, request: Query) -> Reply:
        with self._reader.snapshot() as catalogue:
            try:
                match request:
                    case RecognizeRequest():
                        return _recognize(catalogue, request)
                    case DetailsRequest():
                        return sharing.details(catalogue.database, request)
                    case ListRequest():
                        return sharing.page(catalogue.database, request)
                    case PictureRequest():
                        return sharing.picture(catalogue.database, request)
            except PictureError as error:
                return ErrorReply(request.request_id, ErrorCode.BAD_PICTURE, str(error))
            except ProtocolError as error:
                return ErrorReply(request.request_id, error.code, str(error))


def _recognize(catalogue: Snapshot, request: RecognizeRequest) -> RecognizeReply:
    removed = tuple(name for name in request.tracked if not catalogue.views_of(name))
    # A device that still tracks the last object must hear of its removal.
    if not catalogue.index.picture_count and not removed:
        raise ProtocolError(ErrorCode.EMPTY_CATALOGUE, catalogue.emptiness)
    picture = picture_files.decode(
        request.jpeg, formats=("JPEG",), max_pixels=limits.MAX_REQUEST_PIXELS
    )
    frame_from_query = (
        geometry.translation(*request.crop_origin)
        @ geometry.scaling(1 / request.scale[0], 1 / request.scale[1])
        @ geometry.resizing(geometry.size_of(picture.pixels), picture.original_size)
    )
    sightings = recognize(catalogue, picture.pixels, request.position)
    objects = tuple(_describe(found, frame_from_query, request) for found in sightings)
    return RecognizeReply(
        request.request_id, request.frame_id, catalogue.name, catalogue.revision, objects,
        removed=removed,
    )  # fmt: skip


def _describe(
    found: Sighting, frame_from_query: Array, request: RecognizeRequest
) -> RecognizedObject:
    view = found.evidence.view
    is_flat = found.kind == "flat"
    is_wanted = request.want_templates and view.template_key not in request.known_templates
    return RecognizedObject(
        id=view.object_id,
        title=view.title,
        confidence=float(found.confidence),
        corners=geometry.as_corners(
            geometry.outline(frame_from_query @ found.evidence.query_from_object)
        ),
        kind=found.kind,
        width_m=view.width_m,
        aspect=view.size[0] / view.size[1] if is_flat else None,
        template_key=view.template_key if is_flat else None,
        template=view.template_jpeg if is_flat and is_wanted else None,
    )

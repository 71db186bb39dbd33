"""Errors whose text is meant for the user: one line that names the cause."""

from sightmark_protocol.messages import ErrorCode, ErrorReply, RecognizeReply, Reply


class SightmarkError(Exception):
    """The base of every expected failure."""


class PictureError(SightmarkError):
    """A picture is missing, unreadable or past a limit."""


class CatalogueError(SightmarkError):
    """A catalogue cannot be opened, or refuses a change."""


class SourceError(SightmarkError):
    """A camera, video or recording cannot be read."""


class ServerUnavailableError(SightmarkError):
    """No server answers, or one cannot be started."""


class ProtocolError(SightmarkError):
    """A message was refused. `code` is the one that travels in an error reply."""

    def __init__(self, code: str, message: str, request_id: int = 0) -> None:
        super().__init__(message)
        self.code = code
        self.request_id = request_id


def recognition_in(reply: Reply) -> RecognizeReply:
    """The reply to a recognition request, with an error reply raised."""
    if isinstance(reply, RecognizeReply):
        return reply
    if not isinstance(reply, ErrorReply):
        raise ProtocolError(ErrorCode.BAD_MESSAGE, "the server sent the wrong kind of reply")
    if reply.code == ErrorCode.BAD_PICTURE:
        raise PictureError(reply.message)
    raise ProtocolError(reply.code, reply.message)

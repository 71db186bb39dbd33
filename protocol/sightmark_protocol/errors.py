"""Errors whose text is meant for the user: one line that names the cause."""


class SightmarkError(Exception):
    """The base of every expected failure."""


class ArgumentError(SightmarkError, ValueError):
    """A caller's value cannot be used."""


class PictureError(SightmarkError):
    """A picture is missing, unreadable or past a limit."""


class CatalogueError(SightmarkError):
    """A catalogue cannot be opened, or refuses a change."""


class SourceError(SightmarkError):
    """A camera, video or recording cannot be read."""


class SettingsError(SightmarkError):
    """A profile, a calibration or a file of expectations cannot be used."""


class ServerUnavailableError(SightmarkError):
    """No server answers, or one cannot be started."""


class KeysError(SightmarkError):
    """Keys cannot be made, read or used."""


class ProtocolError(SightmarkError):
    """A message was refused. `code` is the one that travels in an error reply."""

    def __init__(self, code: str, message: str, request_id: int = 0) -> None:
        super().__init__(message)
        self.code = code
        self.request_id = request_id


class ModelError(SightmarkError):
    """A learned model is missing, damaged or of the wrong kind."""

    @classmethod
    def of(cls, name: object, what: str, cause: Exception) -> "ModelError":
        return cls(f"{name}: {what} ({' '.join(str(cause).split())[:200]})")


class ClusterError(SightmarkError):
    """A Dask cluster cannot be reached or used."""


class DeclinedError(SightmarkError):
    """A device's gate saw nothing in a frame that is worth sending."""

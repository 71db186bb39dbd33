"""File names as OpenCV can take them."""

from pathlib import Path

from sightmark_protocol.errors import ArgumentError


def opencv_name(path: Path) -> str:
    """It starts with a folder, so FFmpeg cannot mistake it for one of its network protocols."""
    try:
        str(path).encode()
    except UnicodeEncodeError:  # OpenCV would crash the process
        raise ArgumentError(f"{path}: OpenCV cannot open a name that is not UTF-8") from None
    return str(path) if path.is_absolute() else f"./{path}"

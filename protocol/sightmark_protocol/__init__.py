"""What the edge and the server share: messages, limits, geometry and picture helpers."""

__version__ = "0.1.0"

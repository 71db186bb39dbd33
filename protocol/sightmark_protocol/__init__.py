"""What the edge and the server share: messages, limits, geometry and picture helpers."""

"""The ZeroMQ connection to a recognition server."""

"""The ZeroMQ server."""

"""The web console and its HTTP API. It runs beside a server, in a process of its own."""

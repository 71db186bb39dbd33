"""A user's detector or classifier, which decides what is worth sending to the server."""

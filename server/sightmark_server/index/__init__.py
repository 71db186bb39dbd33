"""Memory-mapped feature store and inverted index."""

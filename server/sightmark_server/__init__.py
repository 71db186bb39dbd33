"""The recognition side: catalogue, index and service."""

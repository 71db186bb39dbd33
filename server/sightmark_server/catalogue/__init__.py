"""The objects and pictures that users enrol."""

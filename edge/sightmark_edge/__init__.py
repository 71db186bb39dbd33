"""The device side: tracks recognised objects at camera rate."""

"""Seeded hand-held sequences with exact corners and a matching IMU."""

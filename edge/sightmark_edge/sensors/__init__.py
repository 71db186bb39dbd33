"""Cameras and sensors: their drivers, and keeping them running on one clock."""

"""Recorded sources: videos and EuRoC folders."""

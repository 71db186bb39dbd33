"""Showing and saving labelled frames."""

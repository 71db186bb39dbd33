"""The CSV and JSON files in which users list their objects."""

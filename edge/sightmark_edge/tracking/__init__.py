"""Following recognised objects from frame to frame."""

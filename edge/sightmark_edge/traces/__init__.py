"""Recording runs, replaying them, and reporting on them."""

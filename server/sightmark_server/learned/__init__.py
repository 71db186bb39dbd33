"""An optional learned model, which describes whole pictures and their patches."""

"""Drawing and saving labelled frames."""

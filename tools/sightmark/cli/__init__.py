"""The command line. Commands import their libraries when they run, to keep --help quick."""

"""Reading what other programs recorded: videos, bags, data sets and sensor logs."""

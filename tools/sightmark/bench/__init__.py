"""Speed and accuracy beside the peers, in one run on one core."""

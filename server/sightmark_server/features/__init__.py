"""Local features and the shipped codebook that compresses them."""

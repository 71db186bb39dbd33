"""From a collection of photos to a labelled catalogue of what many of them show."""

"""The versions of what makes a catalogue's store and index.

Raise one with any change to the index's bytes, to the features, or to the codebook's file. Older
catalogues are then indexed again when they are opened.
"""

VERSIONS = {"layout": 2, "extractor": 1, "codebook": 1}

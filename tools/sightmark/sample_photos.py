"""The photos that come with scikit-image."""

from importlib import resources

import numpy as np
from PIL import Image

from sightmark_protocol.geometry import Array

# Astronaut: NASA, public domain. Coffee: Rachel Michetti, CC0. Cat: Stefan van der Walt, CC0.
_POSTERS = {"Astronaut": "astronaut.png", "Coffee": "coffee.png", "Cat": "chelsea.png"}


def load(file_name: str) -> Array:
    """A photo in BGR. It is read from the installed package, so nothing is ever downloaded."""
    with (resources.files("skimage") / "data" / file_name).open("rb") as file:
        return np.array(Image.open(file).convert("RGB"))[..., ::-1].copy()


def posters() -> dict[str, Array]:
    """The photos that the demo and the simulator hang on their wall, by title."""
    return {title: load(file_name) for title, file_name in _POSTERS.items()}

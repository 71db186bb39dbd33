"""A made-up town with murals, as visitors would photograph and tag it."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_server.mining.photo import About

CENTRE = (-48.87, -123.39)  # in the open ocean, so that it is no real place
_SIZE = (560, 420)
_APART = 0.002  # degrees between murals
_ASIDES = ("holiday", "streetart", "canon", "sunny", "friends", "walk", "2026")


@dataclass(frozen=True)
class Snapshot:
    jpeg: bytes
    about: About
    shows: str | None = None
    outline: Array | None = None


def street(random: np.random.Generator, size: geometry.Size = _SIZE) -> Array:
    """Houses under a sky, never the same twice."""
    width, height = size
    sky = np.linspace(random.uniform((200, 150, 90), (255, 200, 160)), (240, 235, 225), height)
    canvas = np.repeat(sky[:, None], width, axis=1).astype(np.uint8)
    for _ in range(width // 45):
        left, top = random.integers(-60, width), random.integers(height // 5, height * 3 // 4)
        house = np.array([left, top, left + random.integers(60, 170), height])
        cv2.rectangle(
            canvas, house[:2].tolist(), house[2:].tolist(), random.uniform(70, 210, 3).tolist(), -1
        )
        for _ in range(9):
            x, y = random.uniform(house[:2], house[2:] - 22)
            points = np.int32([x, y] + random.uniform(0, 24, (4, 2)))
            cv2.fillConvexPoly(
                canvas, cv2.convexHull(points), random.uniform(20, 250, 3).tolist(), cv2.LINE_AA
            )
    return canvas


def hang(
    canvas: Array,
    mural: Array,
    centre: tuple[float, float],
    share: float,
    random: np.random.Generator,
) -> Array:
    """Paint it in at a slant, `share` of the canvas high. Returns its outline."""
    width, height = geometry.size_of(mural)
    flat = (geometry.UNIT_SQUARE - 0.5) * [width / height, 1]
    turn = cv2.Rodrigues(random.uniform(-1, 1, 3) * [0.25, 0.6, 0.1])[0]
    corners = flat @ turn[:, :2].T + [0, 0, 3]
    outline = corners[:, :2] / corners[:, 2:] * 3 * share * len(canvas) + np.multiply(
        centre, geometry.size_of(canvas)
    )
    small = pictures.resize(
        mural, pictures.scaled_size((width, height), 1.2 * share * len(canvas) / height)
    )
    placing = geometry.from_outline(outline) @ geometry.invert(
        geometry.picture_from_object(geometry.size_of(small))
    )
    cv2.warpPerspective(
        small, placing, geometry.size_of(canvas), canvas, borderMode=cv2.BORDER_TRANSPARENT
    )
    return outline


def developed(canvas: Array, random: np.random.Generator) -> bytes:
    lit = canvas * random.uniform(0.7, 1.1) + random.normal(0, 2, (*canvas.shape[:2], 1))
    return pictures.encode_jpeg(
        cv2.GaussianBlur(lit.clip(0, 255).astype(np.uint8), (0, 0), 0.6), 85
    )


def place_of(number: int) -> tuple[float, float]:
    return CENTRE[0], CENTRE[1] + _APART * number


def visit(murals: Mapping[str, Array], each: int, others: int, seed: int) -> list[Snapshot]:
    """`each` photos of every mural, and `others` of mere streets. All of it is synthetic."""
    random = np.random.default_rng([seed, 8])
    subjects: list[tuple[int, str | None]] = [
        pair for pair in enumerate(murals) for _ in range(each)
    ]
    snapshots = []
    for count, (number, name) in enumerate([*subjects, *[(1, None)] * others]):
        canvas, outline = street(random), None
        tags = ["muraltown", *random.choice(_ASIDES, 2, replace=False).tolist()]
        title = f"IMG_{random.integers(1000, 9999)}"
        if name is not None:
            outline = hang(
                canvas,
                murals[name],
                random.uniform(0.4, 0.6, 2).tolist(),
                random.uniform(0.45, 0.75),
                random,
            )
            tags += [f"{name}mural".lower(), "mural"] if count % 2 else [name.lower()]
            title = title if count % 3 == 2 else f"{name} Mural{', Muraltown' * (count % 2)}"
        north, east = np.add(place_of(number), random.normal(0, 0.0002, 2)).round(6).tolist()
        user = f"visitor{count % 7 + 1}"
        about = About(
            title, tuple(tags), user, user, "CC BY 4.0", "https://creativecommons.org/licenses/by/4.0/",
            taken=f"2026-{count % 12 + 1:02}-{count % 28 + 1:02}T12:00:00",
            uploaded=f"2026-12-{count % 28 + 1:02}T18:00:00", latitude=north, longitude=east,
        )  # fmt: skip
        snapshots.append(Snapshot(developed(canvas, random), about, name, outline))
    return snapshots

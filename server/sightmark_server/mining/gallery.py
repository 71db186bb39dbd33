"""Annotations written to a folder: as JSON, as sidecars, and as a page that has no scripts."""

import hashlib
import importlib.resources
import json
import os
from collections.abc import Sequence
from html import escape
from pathlib import Path

from sightmark_protocol import picture_files, pictures
from sightmark_protocol.errors import CatalogueError
from sightmark_server import parallel
from sightmark_server.catalogue.additions import clean_text, is_web_address
from sightmark_server.catalogue.database import is_vacant
from sightmark_server.mining import sidecars
from sightmark_server.mining.annotation import Annotation, Label
from sightmark_server.mining.collection import ANNOTATIONS, PREVIEWS

_PAGE = "index.html"
_PREVIEW_PIXELS = 900 * 675


def check_folder(folder: Path) -> None:
    if not (is_vacant(folder) or (folder / ANNOTATIONS).is_file()):
        raise CatalogueError(f"{folder} holds other files; name a new folder with --output")


def write_annotations(annotations: Sequence[Annotation], folder: Path, beside: bool) -> list[Path]:
    """Sidecars go `beside` the photos, or below the folder. Returns those that were left alone."""
    check_folder(folder)
    (folder / PREVIEWS).mkdir(parents=True, exist_ok=True)
    (folder / ANNOTATIONS).write_text(
        json.dumps([each.as_json() for each in annotations], indent=1)
    )
    previews = list(parallel.mapped(lambda each: _preview(each.image, folder), annotations))
    for stale in set((folder / PREVIEWS).glob("*.jpg")) - {folder / name for name in previews}:
        stale.unlink()
    (folder / _PAGE).write_text(_page(annotations, previews), "utf-8")
    kept = []
    homes = [each.image.parent.resolve() for each in annotations]  # a photo may be a link
    root = os.path.commonpath(homes or [Path()])
    for each, home in zip(annotations, homes, strict=True):
        if not each.objects:
            continue
        apart = folder / "sidecars" / home.relative_to(root) / each.image.name
        path = each.image if beside else apart
        path.parent.mkdir(parents=True, exist_ok=True)
        if not sidecars.write_sidecar(each, sidecar := path.with_name(f"{path.name}.xmp")):
            kept.append(sidecar)
    return kept


def _preview(image: Path, folder: Path) -> str:
    """It has no EXIF, so the page can be passed on without the photos' own positions."""
    small = picture_files.decode(picture_files.read_file(image), _PREVIEW_PIXELS, colour=True)
    name = f"{PREVIEWS}/{hashlib.sha256(os.fsencode(image)).hexdigest()[:16]}.jpg"
    (folder / name).write_bytes(pictures.encode_jpeg(small.pixels, 82))
    return name


def _page(annotations: Sequence[Annotation], previews: Sequence[str]) -> str:
    style = (importlib.resources.files(__package__) / "gallery.css").read_text()
    cards = [
        _card(*pair)
        for pair in sorted(zip(annotations, previews, strict=True), key=lambda p: not p[0].objects)
    ]
    labelled = sum(bool(each.objects) for each in annotations)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Annotated photos</title>'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<style>{style}</style><h1>Annotated photos</h1>"
        f"<p>{labelled:,} of {len(annotations):,} show something known.</p>"
        f"<main>{chr(10).join(cards)}</main></html>"
    )


def _card(annotation: Annotation, preview: str) -> str:
    width, height = annotation.size
    boxes = "".join(
        f'<span class="box" style="left:{left / width:.2%};top:{top / height:.2%};'
        f'width:{(right - left) / width:.2%};height:{(bottom - top) / height:.2%}">'
        f'<b dir="auto">{escape(label.title)}</b></span>'
        for label in annotation.objects
        for left, top, right, bottom in [label.box]
    )
    name = escape(clean_text(annotation.image.name))
    picture = f'<img src="{preview}" alt="{name}" width="{width}" height="{height}" loading="lazy">'
    text = "".join(map(_about, annotation.objects)) or "<p>Nothing known.</p>"
    return (
        f'<article><div class="photo">{picture}{boxes}</div><small>{name}</small>{text}</article>'
    )


def _about(label: Label) -> str:
    links = []
    if label.article and label.article.get("link") != label.link:
        links.append(
            f"Pictured in {_link(str(label.article.get('title')), label.article.get('link'))}"
        )
    if label.position is not None:
        north, east = label.position
        links.append(
            _link(
                f"{north:.4f}, {east:.4f}",
                f"https://www.openstreetmap.org/?mlat={north}&mlon={east}#map=18/{north}/{east}",
            )
        )
    matched = label.matched
    credits = [escape(label.credit)] if label.credit else []
    if who := matched.get("author") or matched.get("uploader"):
        licence = (
            f", {_link(matched['licence'], matched.get('licence_link'))}"
            if "licence" in matched
            else ""
        )
        credits = [
            f"Recognised from {_link('a photo', matched.get('link'))} by {escape(who)}{licence}"
        ]
        credits += [
            escape(part) for part in (label.credit or "").split("; ") if part.startswith("text: ")
        ]
    return (
        f'<h2 dir="auto">{_link(label.title, label.link)}</h2>'
        + (f'<p dir="auto">{escape(label.description)}</p>' if label.description else "")
        + f"<ul>{''.join(f'<li>{escape(tag)}</li>' for tag in label.tags)}</ul>"
        + f"<p>{' · '.join(links)}</p><small>{'; '.join(credits)}</small>"
    )


def _link(text: str, address: object) -> str:
    if not (isinstance(address, str) and is_web_address(address)):
        return escape(text)
    return f'<a href="{escape(address)}" rel="noreferrer">{escape(text)}</a>'

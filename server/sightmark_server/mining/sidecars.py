"""An annotation as an XMP sidecar: keywords, the place shown, and a region for each object."""

import re
import xml.etree.ElementTree as ET
from pathlib import Path

from sightmark_server.mining.annotation import Annotation, Label

_TOOL = "sightmark"
_SPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_sidecar(annotation: Annotation, path: Path) -> bool:
    """False if another program's is there, or has rewritten ours. It may hold the user's edits."""
    if path.exists() and f'x:xmptk="{_TOOL}"'.encode() not in path.read_bytes():
        return False
    spaces = {f"xmlns:{prefix}": name for prefix, name in _SPACES.items()}
    root = ET.Element("x:xmpmeta", {**spaces, "x:xmptk": _TOOL})
    about = ET.SubElement(_add(root, "rdf:RDF"), "rdf:Description", {"rdf:about": ""})
    labels = annotation.objects
    title = _add(
        _add(_add(about, "dc:title"), "rdf:Alt"), "rdf:li", "; ".join(each.title for each in labels)
    )
    title.set("xml:lang", "x-default")
    for name, items in (
        ("dc:subject", [word for each in labels for word in (each.title, *each.tags)]),
        (
            "dc:relation",
            [link for each in labels if (link := each.link or (each.article or {}).get("link"))],
        ),
    ):
        bag = _add(_add(about, name), "rdf:Bag")
        for item in dict.fromkeys(items):
            _add(bag, "rdf:li", item)
    places = _add(_add(about, "Iptc4xmpExt:LocationShown"), "rdf:Bag")
    regions = _structure(about, "mwg-rs:Regions")
    _structure(
        regions,
        "mwg-rs:AppliedToDimensions",
        "stDim",
        w=annotation.size[0],
        h=annotation.size[1],
        unit="pixel",
    )
    listed = _add(_add(regions, "mwg-rs:RegionList"), "rdf:Bag")
    for label in labels:
        _add_place(places, label)
        left, top, right, bottom = (
            (edge + 0.5) / side for edge, side in zip(label.box, annotation.size * 2, strict=True)
        )
        area = {
            "x": (left + right) / 2,
            "y": (top + bottom) / 2,
            "w": right - left,
            "h": bottom - top,
        }
        region = _structure(listed, "rdf:li", "mwg-rs", Name=label.title)
        _structure(
            region,
            "mwg-rs:Area",
            "stArea",
            unit="normalized",
            **{k: f"{v:.5f}" for k, v in area.items()},
        )
    ET.indent(root)
    ET.ElementTree(root).write(path, "utf-8", xml_declaration=True)
    return True


def _add_place(places: ET.Element, label: Label) -> None:
    """It is the place shown, which is not where the camera stood."""
    if label.position is not None:
        north, east = (
            f"{int(abs(degrees))},{abs(degrees) % 1 * 60:.5f}{sides[degrees < 0]}"
            for degrees, sides in zip(label.position, ("NS", "EW"), strict=True)
        )
        place = _structure(places, "rdf:li", "exif", GPSLatitude=north, GPSLongitude=east)
        _add(place, "Iptc4xmpExt:Sublocation", label.title)


def _structure(parent: ET.Element, name: str, prefix: str = "", **fields: object) -> ET.Element:
    made = ET.SubElement(parent, name, {"rdf:parseType": "Resource"})
    for key, value in fields.items():
        _add(made, f"{prefix}:{key}", str(value))
    return made


def _add(parent: ET.Element, name: str, text: str | None = None) -> ET.Element:
    made = ET.SubElement(parent, name)
    made.text = text and _NOT_XML.sub("", text)
    return made

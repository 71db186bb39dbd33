"""`demo --mining`."""

import contextlib
import dataclasses
import tempfile
from pathlib import Path

from sightmark import sample_photos
from sightmark.cli import output
from sightmark.cli.mining import show_report
from sightmark.process import tune_process
from sightmark.simulator import town
from sightmark.simulator.photo_service import Page, PhotoService, Upload
from sightmark_protocol.messages import Position
from sightmark_server.catalogue.listing import list_objects
from sightmark_server.catalogue.reader import Reader
from sightmark_server.catalogue.writer import Writer
from sightmark_server.mining import annotation, gallery, miner
from sightmark_server.mining.crawling.area import Area
from sightmark_server.mining.crawling.crawler import crawl


def tour(folder: Path) -> None:
    gallery.check_folder(folder)
    tune_process()
    murals = sample_photos.posters()
    uploads = [Upload(each.jpeg, each.about) for each in town.visit(murals, 7, 6, seed=0)]
    uploads += [
        Upload(each.jpeg, dataclasses.replace(each.about, latitude=None, longitude=None))
        for each in town.visit(murals, 2, 0, seed=1)
    ]
    pages = [
        Page(
            f"{each.shows} Mural",
            f"The {each.shows} Mural is a made-up landmark of Muraltown.",
            town.place_of(number),
            [Upload(each.jpeg, each.about)],
        )
        for number, each in enumerate(town.visit(murals, 1, 0, seed=2))
    ]
    with (
        tempfile.TemporaryDirectory(prefix="sightmark-demo-") as name,
        PhotoService(uploads, pages) as service,
        contextlib.closing(Writer(Path(name, "catalogue"), create=True)) as writer,
    ):
        output.note(
            "Crawling a made-up town, from a mock of Commons and Wikipedia on this machine."
        )
        crawled = crawl(
            Path(name, "crawl"), Area.around(Position(*town.CENTRE), 1000), service.access()
        )
        output.note(
            f"Mining its {crawled.photos} photos, and searching for more that have no geotag."
        )
        options = miner.MineOptions(expand="commons", access=service.access())
        show_report(miner.mine(writer, Path(name, "crawl"), None, options, output.with_progress))
        for listed in list_objects(writer.database):
            output.show(
                f"  {listed.title}: {listed.fields['photos']} photos; "
                f"{', '.join(listed.fields['tags'])}"
            )
        output.note("Annotating new holiday photos.")
        reader, annotations = Reader(writer.database), []
        for number, each in enumerate(town.visit(murals, 2, 1, seed=3), 1):
            (path := Path(name, f"holiday-{number}.jpg")).write_bytes(each.jpeg)
            annotations.append(annotation.annotate(reader, path))
        gallery.write_annotations(annotations, folder, beside=False)
    output.show(str(folder.absolute() / "index.html"))

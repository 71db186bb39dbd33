"""`crawl`, `mine` and `forget`."""

import contextlib
import dataclasses
import enum
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import CatalogueArgument, ClusterOption, JsonOption, position_from
from sightmark_protocol.errors import ArgumentError

if TYPE_CHECKING:
    from sightmark_server.mining.crawling.web import Access
    from sightmark_server.mining.miner import MineReport


class Service(enum.Enum):
    COMMONS = "commons"
    FLICKR = "flickr"


_Contact = Annotated[
    str | None,
    typer.Option(
        envvar="SIGHTMARK_CONTACT",
        metavar="ADDRESS",
        help="Your e-mail address or web page. The services ask for it with every request.",
    ),
]
_Language = Annotated[str, typer.Option(help="Wikipedia's.")]
_Api = Annotated[
    str | None, typer.Option(metavar="URL", help="A mirror or mock of the photo service.")
]
_WikipediaApi = Annotated[
    str | None, typer.Option(metavar="URL", help="A mirror or mock of Wikipedia.")
]
_PerMinute = Annotated[
    float | None,
    typer.Option(help="Requests. Only a mirror is asked more often than a service allows."),
]


def crawl(
    folder: Annotated[Path, typer.Argument(help="A new folder, or an earlier crawl's to go on.")],
    box: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(metavar="SOUTH WEST NORTH EAST", help="The area, in degrees."),
    ] = None,
    near: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LATITUDE LONGITUDE", help="Or its centre."),
    ] = None,
    radius: Annotated[float, typer.Option(help="Around --near, in metres.")] = 1000.0,
    service: Annotated[
        Service, typer.Option(case_sensitive=False, help="Flickr needs FLICKR_API_KEY to be set.")
    ] = Service.COMMONS,
    contact: _Contact = None,
    max_photos: Annotated[int, typer.Option(min=1, help="In the folder; it stops there.")] = 10_000,
    no_wikipedia: Annotated[
        bool, typer.Option("--no-wikipedia", help="Fetch no articles.")
    ] = False,
    language: _Language = "en",
    api: _Api = None,
    wikipedia_api: _WikipediaApi = None,
    per_minute: _PerMinute = None,
    as_json: JsonOption = False,
) -> None:
    """Fetch an area's geotagged photos, credits and articles."""
    from sightmark_server.mining.crawling import crawler
    from sightmark_server.mining.crawling.area import Area

    centre = position_from(near)
    try:
        if (box is None) == (centre is None):
            raise ArgumentError("give either --box or --near")
        area = Area.around(centre, radius) if centre else Area(*box)  # type: ignore[misc]
    except ArgumentError as error:
        raise typer.BadParameter(str(error)) from None
    access = _access(contact, service, language, api, wikipedia_api, per_minute)

    def count(photos: int) -> None:
        if sys.stderr.isatty():
            print(f"{output.counted(photos, 'photo')}", end="\r", file=sys.stderr)

    report = crawler.crawl(
        folder,
        area,
        access,
        service.value,
        wikipedia=not no_wikipedia,
        max_photos=max_photos,
        on_photo=count,
    )
    for gap in report.unreachable:
        output.complain(f"not reached: {gap}")
    if as_json:
        output.show_json(vars(report))
    else:
        output.show(
            f"{folder} has {output.counted(report.photos, 'photo')} "
            f"and {output.counted(report.articles, 'article')}."
        )
        for reason, dropped in report.dropped.items():
            output.show(f"  {dropped:,} dropped: {reason}")
    if not report.is_complete:
        output.note(
            "There is more. The same command goes on"
            + ", with a higher --max-photos." * (report.photos >= max_photos)
        )
    raise typer.Exit(bool(report.unreachable))


def mine(
    photos: Annotated[Path, typer.Argument(help="A crawl's folder, or any folder of photos.")],
    catalogue: CatalogueArgument,
    manifest: Annotated[
        Path | None,
        typer.Option(help="Titles, tags, authors and places. Default: photos.csv or .json there."),
    ] = None,
    min_photos: Annotated[int, typer.Option(min=2, help="That make an object.")] = 3,
    expand: Annotated[
        Service | None,
        typer.Option(case_sensitive=False, help="Search there for more photos of small objects."),
    ] = None,
    min_match_rate: Annotated[
        float | None, typer.Option(min=0, max=1, help="Skip the searches estimated to match less.")
    ] = None,
    wikipedia: Annotated[bool, typer.Option("--wikipedia", help="Look articles up.")] = False,
    no_boxes: Annotated[bool, typer.Option("--no-boxes", help="Index new views whole.")] = False,
    no_reduce: Annotated[
        bool, typer.Option("--no-reduce", help="Index every photo of an object.")
    ] = False,
    contact: _Contact = None,
    language: _Language = "en",
    api: _Api = None,
    wikipedia_api: _WikipediaApi = None,
    per_minute: _PerMinute = None,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find what several photos show, label it, and enrol it.

    Nothing is sent anywhere without --expand or --wikipedia.
    """
    from sightmark.process import tune_process
    from sightmark_server.catalogue.writer import Writer
    from sightmark_server.cluster.mapping import working_on
    from sightmark_server.mining import miner

    options = miner.MineOptions(
        min_photos,
        expand and expand.value,
        miner.MineOptions.min_match_rate if min_match_rate is None else min_match_rate,
        wikipedia,
        _access(contact, expand, language, api, wikipedia_api, per_minute)
        if expand or wikipedia
        else None,
        boxes=not no_boxes,
        reduce=not no_reduce,
    )
    if not photos.is_dir() or (photos / "catalogue.sqlite").exists():
        raise typer.BadParameter(f"{photos} is not a folder of photos; that comes first")
    tune_process()
    with (
        contextlib.closing(Writer(catalogue, create=True)) as writer,
        working_on(cluster, writer.database),
    ):
        report = miner.mine(writer, photos, manifest, options, output.with_progress)
    for problem in report.problems:
        output.complain(problem)
    if as_json:
        output.show_json(dataclasses.asdict(report))
    else:
        show_report(report)
    raise typer.Exit(bool(report.problems))


def forget(
    folders: Annotated[list[Path], typer.Argument(help="Catalogues, and crawls' folders.")],
    author: Annotated[str, typer.Option(help="An author's or an uploader's name.")],
) -> None:
    """Erase one person's photos. Later crawls and mining there keep them out."""
    from sightmark_server.catalogue.writer import Writer
    from sightmark_server.mining import removal
    from sightmark_server.mining.crawling import ledger

    if not author.strip():
        raise typer.BadParameter("--author needs a name")
    total = 0
    for folder in folders:
        if ledger.is_crawl(folder):
            with ledger.opened(folder) as book:
                count = book.remove_author(author)
        else:
            if not (folder / "catalogue.sqlite").exists():
                raise typer.BadParameter(f"{folder} is neither a catalogue nor a crawl")
            with contextlib.closing(Writer(folder)) as writer:
                count = removal.remove_author(writer, author)
        output.show(f"{folder}: erased {output.counted(count, 'photo')}.")
        total += count
    if not total:
        output.complain(f"no photo was by {author!r}; any that come will be kept out")
        raise typer.Exit(1)


def show_report(report: "MineReport") -> None:
    objects, new = output.counted(len(report.objects), "object"), len(report.new_objects)
    output.show(
        f"{objects} ({new:,} new) in {report.gathered:,} of {report.photos:,} photos "
        f"({report.new_photos:,} new); {report.views:,} of those are indexed."
    )
    for count, text in (
        (report.demoted, "groups left out, as one person took them on one day"),
        (report.left_out, "photos left out, as they, their objects or their authors were removed"),
        (
            report.queries,
            f"searches made, which found {output.counted(report.found_photos, 'photo')}",
        ),
        (report.skipped_queries, "searches skipped as unpromising or needless"),
    ):
        if count:
            output.show(f"  {text}: {count:,}")


def _access(
    contact: str | None,
    service: Service | None,
    language: str,
    api: str | None,
    wikipedia_api: str | None,
    per_minute: float | None,
) -> "Access":
    from sightmark_server.mining.crawling.web import Access

    key = os.environ.get("FLICKR_API_KEY")
    try:
        if contact is None:
            raise ArgumentError("--contact is needed: your e-mail address or web page")
        if service is Service.FLICKR and not key:
            raise ArgumentError("Flickr needs your API key; set FLICKR_API_KEY")
        return Access(contact, key, language, api, wikipedia_api, per_minute)
    except ArgumentError as error:
        raise typer.BadParameter(str(error)) from None

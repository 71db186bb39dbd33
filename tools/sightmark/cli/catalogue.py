"""`add`, `edit`, `remove`, `sync` and `list`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from sightmark.cli import output
from sightmark.cli.added import AddedReport
from sightmark.cli.arguments import CatalogueArgument, ClusterOption, JsonOption, PositionOption
from sightmark.cli.details import (
    CreditOption,
    DescriptionOption,
    Detail,
    FieldsOption,
    KindOption,
    LinkOption,
    TitleOption,
    WidthOption,
    as_wrong_call,
    details_from,
)

if TYPE_CHECKING:
    from sightmark.remote import RemoteWriter
    from sightmark_server.catalogue.additions import Details
    from sightmark_server.catalogue.writer import Writer


_Destination = Annotated[
    str, typer.Argument(help="The catalogue's folder or, with an admin key, its server.")
]


def add(
    catalogue: _Destination,
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Picture files, or folders of them.")
    ] = None,
    object_id: Annotated[
        str | None,
        typer.Option(
            "--object",
            metavar="ID",
            help="Add the pictures as views of this object. Otherwise each is its own object, "
            "named after its file.",
        ),
    ] = None,
    manifest: Annotated[
        Path | None, typer.Option(help="A CSV or JSON file with a row for each picture or object.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Erase the objects' other pictures.")
    ] = False,
    box: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(metavar="X0 Y0 X1 Y1", help="Enrol only this part, in upright pixels."),
    ] = None,
    corners: Annotated[
        tuple[float, float, float, float, float, float, float, float] | None,
        typer.Option(
            metavar="X Y X Y X Y X Y",
            help="Straighten the object that has these corners, clockwise from its top-left.",
        ),
    ] = None,
    title: TitleOption = None,
    link: LinkOption = None,
    description: DescriptionOption = None,
    credit: CreditOption = None,
    kind: KindOption = None,
    width: WidthOption = None,
    position: PositionOption = None,
    fields: FieldsOption = None,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
) -> None:
    """Enrol pictures, making the catalogue if need be."""
    from sightmark_server.catalogue.additions import checked_id, corners_from
    from sightmark_server.catalogue.gathering import gather

    if not paths and manifest is None:
        raise typer.BadParameter("name picture files, a folder or a --manifest")
    details = details_from(title, link, description, credit, kind, width, position, fields)
    with as_wrong_call():
        outline = corners_from(box, corners)
        object_id = None if object_id is None else checked_id(object_id)
    additions, problems = gather(paths or [], object_id, details, outline, manifest, replace)
    for problem in problems:
        output.complain(problem)
    report = AddedReport(as_json, is_brief=len(additions) > 1)
    with _editor(catalogue, create=True, cluster=cluster) as editor:
        try:
            for result in (
                editor.replace(additions, output.watcher("Adding"))
                if replace
                else output.with_progress(editor.add(additions), "Adding", len(additions))
            ):
                report.show(result)
        except KeyboardInterrupt:
            output.note("Stopped. Run it again to finish; what is already there will be skipped.")
            raise
        report.summarise(catalogue)
    raise typer.Exit(bool(problems or report.tally["failed"]))


def edit(
    catalogue: CatalogueArgument,
    object_id: Annotated[str, typer.Argument(metavar="ID", help="As `list` shows it.")],
    title: TitleOption = None,
    link: LinkOption = None,
    description: DescriptionOption = None,
    credit: CreditOption = None,
    kind: KindOption = None,
    width: WidthOption = None,
    position: PositionOption = None,
    fields: FieldsOption = None,
    clear: Annotated[
        list[Detail] | None, typer.Option(case_sensitive=False, help="Forget this detail.")
    ] = None,
) -> None:
    """Change an object's title or other details."""
    cleared = {"width_m" if name is Detail.WIDTH else name.value: None for name in clear or ()}
    details = cleared | details_from(
        title, link, description, credit, kind, width, position, fields
    )
    if not details:
        raise typer.BadParameter("say what to change, for instance with --title")
    with contextlib.closing(_writer(catalogue)) as writer:
        writer.edit(object_id, cast("Details", details))
    output.note(f"Changed {object_id} in {catalogue}.")


def remove(
    catalogue: _Destination,
    ids: Annotated[list[str], typer.Argument(help="The objects' ids, as `list` shows them.")],
    image: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Remove only the picture with this file name."),
    ] = None,
) -> None:
    """Erase objects, or one picture of an object."""
    with _editor(catalogue) as editor:
        missing = editor.remove(ids, image)
    for problem in missing:
        output.complain(f"{catalogue}: {problem}")
    if removed := len(set(ids)) - len(missing):
        things = output.counted(removed, "object" if image is None else "picture")
        output.note(f"Removed {things} from {catalogue}.")
    raise typer.Exit(bool(missing))


def sync(
    catalogue: CatalogueArgument,
    manifest: Annotated[Path, typer.Argument(help="A CSV or JSON file that lists every object.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what would change, and change nothing.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Make a catalogue match a manifest. Any other object is removed."""
    import tempfile

    from sightmark_server.catalogue.gathering import gather_for_sync

    additions = gather_for_sync(manifest)
    with contextlib.ExitStack() as stack:
        folder = catalogue
        if dry_run and not (catalogue.exists() and any(catalogue.iterdir())):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        writer = stack.enter_context(contextlib.closing(_writer(folder, create=True)))
        done = writer.sync(additions, True, dry_run, output.watcher("Reading"))
    report = AddedReport(as_json=False, is_brief=True)
    for result in done.pictures:
        report.show(result)
    changes: list[tuple[str, str, list[str]]] = [("add", name, []) for name in done.added]
    changes += [("change", name, what) for name, what in done.changed.items()]
    changes += [("remove", name, []) for name in done.removed]
    for action, name, what in changes:
        if as_json:
            output.show_json({"action": action, "id": name, "changed": what})
        else:
            output.show(f"{action:6}  {name}  {', '.join(what)}".rstrip())
    if done.spared:
        unlisted = output.counted(len(done.spared), "unlisted object")
        output.note(f"Kept {unlisted}, because nothing is removed while a row fails.")
    output.note(
        f"Dry run; objects would be: {done.summary}." if dry_run else f"Objects: {done.summary}."
    )
    raise typer.Exit(bool(report.tally["failed"]))


def list_(catalogue: CatalogueArgument, as_json: JsonOption = False) -> None:
    """List the objects in a catalogue."""
    from sightmark_server.catalogue.database import Database
    from sightmark_server.catalogue.listing import list_objects

    with contextlib.closing(Database(catalogue, create=False)) as database:
        objects = list_objects(database)
    if not objects:
        output.note(f"The catalogue {catalogue} is empty; fill it with `sightmark add`.")
    id_width = min(max((len(listed.id) for listed in objects), default=0), 40)
    for listed in objects:
        if as_json:
            output.show_json(vars(listed))
        else:
            views = output.counted(len(listed.images), "picture")
            output.show(
                f"{listed.id:{id_width}}  {listed.kind or '-':5}  {views:11}  {listed.title}"
            )


@contextlib.contextmanager
def _editor(
    catalogue: str, create: bool = False, cluster: str | None = None
) -> Iterator["Writer | RemoteWriter"]:
    from sightmark.remote import RemoteWriter

    if "://" in catalogue:
        if cluster is not None:
            raise typer.BadParameter("--cluster needs the catalogue's folder, not its server")
        with contextlib.closing(RemoteWriter(catalogue)) as remote:
            yield remote
        return
    from sightmark_server.cluster.mapping import working_on

    with (
        contextlib.closing(_writer(Path(catalogue), create)) as writer,
        working_on(cluster, writer.database),
    ):
        yield writer


def _writer(catalogue: Path, create: bool = False) -> "Writer":
    from sightmark.process import tune_process
    from sightmark_server.catalogue.writer import Writer

    tune_process()  # the writer already gives each core a picture
    return Writer(catalogue, create)

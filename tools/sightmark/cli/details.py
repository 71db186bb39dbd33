"""The options that describe an object, which `add` and `edit` share."""

import contextlib
import enum
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from sightmark.cli.arguments import position_from
from sightmark_protocol.errors import CatalogueError

if TYPE_CHECKING:
    from sightmark_server.catalogue.additions import Details


class KindChoice(enum.Enum):
    FLAT = "flat"
    SOLID = "solid"


class Detail(enum.Enum):
    TITLE = "title"
    LINK = "link"
    DESCRIPTION = "description"
    CREDIT = "credit"
    KIND = "kind"
    WIDTH = "width"
    POSITION = "position"
    FIELDS = "fields"


TitleOption = Annotated[str | None, typer.Option(help="The label to show. Default: the id.")]
LinkOption = Annotated[str | None, typer.Option(metavar="URL", help="A web page about the object.")]
DescriptionOption = Annotated[str | None, typer.Option(help="A longer text about the object.")]
CreditOption = Annotated[str | None, typer.Option(help="Whom to credit for its picture or text.")]
KindOption = Annotated[
    KindChoice | None,
    typer.Option(
        case_sensitive=False, help="flat: a cover or painting. solid: a building or product."
    ),
]
WidthOption = Annotated[float | None, typer.Option(help="The object's width in metres.")]
FieldsOption = Annotated[
    list[str] | None,
    typer.Option("--field", metavar="NAME=VALUE", help="A field of your own. May be repeated."),
]


def details_from(
    title: str | None,
    link: str | None,
    description: str | None,
    credit: str | None,
    kind: KindChoice | None,
    width: float | None,
    position: tuple[float, float] | None,
    fields: list[str] | None,
) -> "Details":
    from sightmark_server.catalogue.additions import checked_details

    pairs = [field.partition("=") for field in fields or ()]
    if not all(name and sign for name, sign, _ in pairs):
        raise typer.BadParameter("write a field as NAME=VALUE")
    given: dict[str, Any] = {
        "title": title,
        "link": link,
        "description": description,
        "credit": credit,
        "kind": kind and kind.value,
        "width_m": width,
        "position": position_from(position),
        "fields": {name: value or None for name, _, value in pairs} or None,
    }
    stated = {name: value for name, value in given.items() if value is not None}
    with as_wrong_call():
        return checked_details(cast("Details", stated))


@contextlib.contextmanager
def as_wrong_call() -> Iterator[None]:
    try:
        yield
    except CatalogueError as error:
        raise typer.BadParameter(str(error)) from None

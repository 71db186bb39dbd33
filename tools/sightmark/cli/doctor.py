"""`doctor`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from sightmark.cli import output
from sightmark.cli.arguments import TARGET_HELP, JsonOption


def doctor(
    source: Annotated[
        str | None,
        typer.Argument(help="A device's profile, or a camera. Default: look for what is attached."),
    ] = None,
    server: Annotated[list[str] | None, typer.Option(metavar="TARGET", help=TARGET_HELP)] = None,
    seconds: Annotated[float, typer.Option(min=0.5, max=600, help="To measure for.")] = 3.0,
    as_json: JsonOption = False,
) -> None:
    """Try cameras, sensors and server, and say what to fix."""
    from sightmark import checkup
    from sightmark_edge.opening import camera_named
    from sightmark_edge.profile import Profile, read_profile

    profile = None
    if source is not None:
        camera = camera_named(source)
        profile = read_profile(Path(source)) if camera is None else Profile(camera=camera)
    if not as_json:
        output.note(f"Measuring for {seconds:g} s; hold the device still.")
    has_problem = False
    sections: dict[str, dict[str, object]] = {}
    for finding in checkup.check_up(profile, server or (), seconds):
        has_problem |= finding.status == "problem"
        if section := finding.measured.get("section"):
            sections.setdefault(finding.part, section)
        if as_json:
            output.show_json(vars(finding))
            continue
        output.show(f"{finding.status:8} {finding.part:9} {finding.text}")
        if finding.fix:
            output.show(f"{'':18} -> {finding.fix}")
    if sections and not as_json:
        output.show("")
        output.show("For a profile:")
        for role, section in sections.items():
            for line in ("", f"[{role}]", *(f"{k} = {json.dumps(v)}" for k, v in section.items())):
                output.show(line)
    raise typer.Exit(has_problem)

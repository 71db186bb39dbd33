"""`watch`."""

import contextlib
import enum
import math
from typing import Annotated, Any

import typer

from sightmark.cli import output
from sightmark.cli.arguments import JsonOption


class Topic(enum.Enum):
    FOUND = "found"
    MOVED = "moved"
    LOST = "lost"
    SELECTED = "selected"
    STATUS = "status"


def watch(
    endpoint: Annotated[str, typer.Argument(help="Where `track --publish` publishes.")],
    topics: Annotated[
        list[Topic] | None,
        typer.Option("--topic", case_sensitive=False, help="May be repeated. Default: all."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Print a tracker's events until Ctrl-C."""
    from sightmark_edge.link.subscriber import watch
    from sightmark_protocol.endpoints import check_endpoint

    check_endpoint(endpoint)
    last_status = ""
    if not as_json:
        output.note(f"Waiting for events from {endpoint} ...")
    with contextlib.suppress(KeyboardInterrupt):
        for event in watch(endpoint, [topic.value for topic in topics or Topic]):
            if as_json:
                output.show_json(event)
            elif event["event"] != "status":
                output.show(f"{event['event']:8}  frame {event['frame']}  {_object(event)}")
            elif (status := _status(event)) != last_status:
                output.show(last_status := status)


def _object(event: dict[str, Any]) -> str:
    state = "last seen" if event["event"] == "lost" else event["state"]
    place = " at {:.0f}, {:.0f}".format(*event["anchor"]) if event["anchor"] else ""
    if (pose := event["pose"]) and pose["is_metric"]:
        place += f", {math.hypot(*pose['translation']):.2f} m away"
    return f"#{event['track']} {event['title']}, {state}{place}"


def _status(event: dict[str, Any]) -> str:
    titles = ", ".join(f"#{each['track']} {each['title']}" for each in event["objects"])
    problem = f"; {event['server_problem']}" if event["server_problem"] else ""
    return (
        f"status    {event['state']}, IMU {event['imu']}, tracking {titles or 'nothing'}{problem}"
    )

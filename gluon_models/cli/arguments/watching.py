"""The commands that turn a video into events."""

from argparse import ArgumentTypeError

from gluon_models.cli.arguments.shared import Add, Command, model_options, stage_options

WATCH_OPTIONS = ("line", "zone", "allow", "snapshots", "snapshots_mb", "webhook", "threshold")  # `Watcher` takes them.
REGION_METAVAR = "[NAME=]X0,Y0,X1,Y1"


def parse_region(text: str) -> list[float] | tuple[str, list[float]]:
    name, separator, values = text.rpartition("=")
    try:
        coordinates = [float(part) for part in values.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"expected {REGION_METAVAR}, got {text!r}") from None
    return (name.strip(), coordinates) if separator else coordinates


def _add_region(add: Add, flag: str, purpose: str, required: bool = False) -> None:
    help_text = f"{purpose}; in fractions of the frame" + ("" if required else "; repeatable")
    add(flag, action="append", type=parse_region, required=required, metavar=REGION_METAVAR, help=help_text)


def watch_options(add: Add) -> None:
    _add_region(add, "--line", "count what crosses it")
    _add_region(add, "--zone", "report what enters and leaves it")
    add("--allow", action="append", metavar="FILE", help="the plates or numbers that may pass, or a detector's classes")
    add("--snapshots", metavar="DIR", help="save a picture of each event")
    add("--webhook", metavar="URL", help="post each event there, as JSON")
    _limits(add)


def _limits(add: Add) -> None:
    add("--snapshots-mb", type=float, metavar="MB", help="beyond which the oldest snapshots go; by default 1000")
    add("--threshold", type=float, help="the least score to keep; by default the model's own")


def _model_and_source(add: Add) -> None:
    model_options(add)
    add("source", help="a video, a camera, or a folder of pictures with --fps")
    add("--fps", type=float, help="frames a second, to play a folder of pictures or to override a video's own times")


def declare(command: Command) -> None:
    add = command("watch", "watch.watch", "print a JSON line for each plate, container, crossing or visit in a video")
    _model_and_source(add)
    watch_options(add)
    stage_options(add)

    add = command("gate", "watch.gate", "watch a lane, and print allow, deny and clear events as JSON lines")
    _model_and_source(add)
    add("--allow", required=True, action="append", metavar="CLASS,CLASS", help="the classes that may pass")
    _add_region(add, "--zone", "the part to watch", required=True)
    add("--snapshots", metavar="DIR", help="for a picture of each event; by default gate_snapshots")
    _limits(add)

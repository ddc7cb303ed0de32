"""Training both stages of the container pipeline into one folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gluon_models import zoo
from gluon_models.cli import commands
from gluon_models.presets import CONTAINER_PRESETS
from gluon_models.runs import run_files
from gluon_models.utils.errors import UserError

Options = dict[str, Any]
SLIM_ROUND = "slim_reader"
SLIM_SHARE = 0.75  # Of the reader's epochs or minutes.


def train_container(
    arch: str,
    out: str,
    preset: Mapping[str, Any] | None = None,
    init: str | None = None,
    resume: bool = False,
    **options: Any,
) -> None:
    """`arch` is one detector for both stages, or the two joined by a plus. It selects the default `preset`."""
    preset = CONTAINER_PRESETS[arch] if preset is None else preset
    finder_arch, _, reader_arch = arch.partition("+")
    starts = zoo.pipeline(init) if init else None
    if init and not (starts and starts[0] == "container"):
        raise UserError(f"{init}: not a container pipeline. Pass `container`, or a folder that this script wrote.")
    options |= options.pop("changes", {})
    if options.keys() & {"epochs", "minutes"}:
        preset = {run: _without(own, "default_steps") for run, own in preset.items()}
    for_finder = {name: options.pop(name) for name in ("size", "crop", "tile") if name in options}
    stages = {
        "finder": {"arch": finder_arch, "task": "container_numbers"} | for_finder | options,
        "reader": {"arch": reader_arch or finder_arch, "task": "container_characters"} | options,
    }
    if "recipe" in options:  # What the container paper changes in each detector's own.
        stages = {stage: preset.get("paper", {}).get(stage, {}) | own for stage, own in stages.items()}
    runs = {
        f"container_{stage}": own | ({"init": starts[1][stage]} if starts else {"preset": preset.get(stage, {})})
        for stage, own in stages.items()
    }
    if SLIM_ROUND in preset and not (starts or options.get("pretrained") or options.keys() & {"recipe", "slim"}):
        del runs["container_reader"]
        runs |= _slim_then_wide(stages["reader"], preset, Path(out))
    for name, own in runs.items():
        folder = Path(out, name)
        unfinished = (folder / run_files.UNFINISHED).exists()
        if resume and not unfinished and (folder / run_files.ONNX).exists():
            continue
        commands.train(out=folder, resume=resume and unfinished, **own)
        resume = False  # What a later run's folder holds is older than this.


def _slim_then_wide(options: Options, preset: Mapping[str, Any], out: Path) -> dict[str, Options]:
    """Return the reader's two runs. A Darknet learns many times faster when slim, and is then widened at no loss."""
    options = _without(options, "pretrained")
    slim = preset[SLIM_ROUND] | _share_of(options, SLIM_SHARE)
    wide = preset["widened_reader"] | _share_of(options, 1 - SLIM_SHARE) | {"init": out / SLIM_ROUND}
    return {SLIM_ROUND: slim, "container_reader": wide}


def _share_of(options: Options, share: float) -> Options:
    """Return `options` with a share of the length that they give."""
    if "minutes" in options:
        options = options | {"minutes": options["minutes"] * share}
    if "epochs" in options:
        options = options | {"epochs": max(1, round(options["epochs"] * share))}
    return options


def _without(options: Options, unwanted: str) -> Options:
    return {name: value for name, value in options.items() if name != unwanted}

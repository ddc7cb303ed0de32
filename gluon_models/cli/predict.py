"""The predict command."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gluon_models.cli.lines import result_line, submission_line
from gluon_models.cli.streams import reader_left
from gluon_models.inference.predictor import Predictor
from gluon_models.inference.streaming import Following, workers_for
from gluon_models.loading import load
from gluon_models.utils.errors import UserError
from gluon_models.utils.image import size_of, write_image
from gluon_models.video import saving
from gluon_models.video.prelabelling import PreLabeller
from gluon_models.video.sources import Frame, Source, find_sources, map_ahead

log = logging.getLogger(__name__)


class _Outcome(NamedTuple):
    frame: Frame
    result: Any
    seconds: float


@dataclass
class _Worker:
    """Does the part of the work that frames can do side by side."""

    predictor: Predictor[Any]
    threshold: float | None
    drawings: Path | None
    labeller: PreLabeller | None
    failed: bool = False

    def frames(self, sources: Sequence[Source]) -> Iterator[Frame]:
        for source in sources:
            try:
                yield from source.frames()
            except UserError as error:
                self.fail(error)

    def fail(self, error: UserError) -> None:
        self.failed = True
        log.error("error: %s", error)

    def process(self, frame: Frame) -> _Outcome | UserError:
        """A picture that can't be read gives its error, to be reported in its turn."""
        try:
            image = frame.image(self.predictor.spec.value_range)
        except UserError as error:
            return error
        started = time.perf_counter()
        result = self.predictor.predict(image, self.labeller.near_miss if self.labeller else self.threshold)
        seconds = time.perf_counter() - started
        if self.labeller:
            result = self.labeller.label(frame.source, size_of(image), result)
        if self.drawings and frame.source.kind == "image":
            write_image(self.drawings / frame.source.name, result.draw(image), drawing=True)
        return _Outcome(frame, result, seconds)


def predict(
    model: str,
    sources: list[str],
    threshold: float | None = None,
    as_json: bool = False,
    save: str | None = None,
    save_labels: str | None = None,
    raw: bool = False,
    tusimple: str | None = None,
    track: bool = False,
    **options: Any,
) -> int:
    found = find_sources(sources)
    many = workers_for(found) > 1
    predictor: Any = load(model, parallel=many, **options)
    least_score = predictor.resolve_threshold(threshold)
    _check_options(predictor.spec.task, as_json, raw, save_labels, tusimple)
    follow = Following(predictor, found, threshold, track)
    drawings = Path(save) if save else None
    if drawings:
        saving.check_drawings(drawings, found)
    labeller = PreLabeller(Path(save_labels), found, least_score, predictor.classes) if save_labels else None

    worker = _Worker(predictor, follow.least_score, drawings, labeller)
    outcomes = map_ahead(worker.process, worker.frames(found), predictor.thread_count if many else 1)
    with closing(saving.VideoOutput(drawings or Path())) as videos:
        for outcome in _with_progress_bar(outcomes, found) if many else outcomes:
            if isinstance(outcome, UserError):
                worker.fail(outcome)
                continue
            frame, result, seconds = outcome
            result = follow(frame, result)
            if drawings and frame.pixels is not None:
                videos.write(frame, result.draw(frame.pixels))
            if tusimple:
                line = submission_line(frame, result, tusimple, seconds)
            else:
                line = result_line(frame, result, as_json, raw)
            print(line, flush=frame.source.kind == "camera")
            if reader_left() and not (drawings or labeller):
                break
    if labeller:
        labeller.report()
    return 2 if worker.failed else 0


def _with_progress_bar(outcomes: Iterator[Any], sources: Sequence[Source]) -> Iterator[Any]:
    if sys.stdout.isatty() or not sys.stderr.isatty():  # On a terminal, the results show the progress.
        return outcomes
    from tqdm import tqdm

    are_stills = all(source.kind == "image" for source in sources)
    return iter(tqdm(outcomes, total=len(sources) if are_stills else None))


def _check_options(task: str, as_json: bool, raw: bool, save_labels: str | None, tusimple: str | None) -> None:
    if raw and task != "text":
        raise UserError("--raw takes a reader, such as plate_reader.")
    if save_labels and task != "detection":
        raise UserError("--save-labels takes a detector.")
    if tusimple and task != "lanes":
        raise UserError("--tusimple takes a lane model.")
    if tusimple and as_json:
        raise UserError("--tusimple prints JSON lines of its own. Leave out --json.")

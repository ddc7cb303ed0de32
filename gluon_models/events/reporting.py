"""One event for each passage of a plate or a container."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import mode
from typing import Any

from gluon_models.events.allow_list import AllowList
from gluon_models.events.rule import Event, Rule, Scene
from gluon_models.results import Container, Plate
from gluon_models.utils.image import size_of
from gluon_models.video.passages import Passage, Passages, Verdict

SURE, HOPELESS = 0.9, 0.15  # A vote's chance.
IMPATIENCE = 0.1  # What each second of standing takes from SURE, as the view will get no better.
LEAST_SECONDS = 0.19  # Of readings, for a vote to be sure: two frames at 5 a second.
GONE_SECONDS = 1.0  # After which a vote that never became sure is reported as it stands.
LEAST_EVIDENCE = 0.9  # The sum of the readings' chances that tells an object from a flicker.


def _plate_fields(verdict: Verdict, readings: list[Plate]) -> dict[str, Any]:
    colour = mode([plate.colour for plate in readings if plate.colour] or [None])
    return {"text": verdict.text, "score": round(verdict.chance, 5), "colour": colour}


def _container_fields(verdict: Verdict, readings: list[Container]) -> dict[str, Any]:
    """A number is valid only if a frame verified it, and no other that did comes close."""
    verified = [container.number for container in readings if container.valid]
    is_valid = verified.count(verdict.text) > 2 / 3 * len(verified)
    agreeing = [container for container in readings if container.number == verdict.text] or readings
    return {"number": verdict.text, "valid": is_valid, "score": round(max(c.score for c in agreeing), 5)}


_FIELDS: dict[str, Callable[..., dict[str, Any]]] = {Plate.label: _plate_fields, Container.label: _container_fields}


@dataclass
class _Wait:
    scene: Scene  # Of the best reading.
    chance: float


class Reports(Rule):
    """With a zone, only what has been in it is reported."""

    def __init__(self, passages: Passages, allow_list: AllowList | None) -> None:
        self._passages, self._allow_list = passages, allow_list
        self._waiting: dict[Passage, _Wait] = {}
        self._reported: dict[Passage, str] = {}

    def events(self, scene: Scene) -> Iterator[Event]:
        if self._allow_list:
            for event_type, fields in self._allow_list.refresh():
                yield Event(event_type, None, fields, scene)
        current = self._passages.current
        self._reported = {passage: text for passage, text in self._reported.items() if passage in current}
        self._waiting = {passage: wait for passage, wait in self._waiting.items() if passage in current}
        for passage in current:
            if passage not in self._reported and not passage.missing:
                self._note(passage, scene)
        for passage in list(self._waiting):
            if _is_sure(passage) or passage.missing >= GONE_SECONDS:
                yield from self._report(passage)

    def finish(self, scene: Scene) -> Iterator[Event]:
        for passage in list(self._waiting):
            yield from self._report(passage)

    def _note(self, passage: Passage, scene: Scene) -> None:
        wait, chance = self._waiting.get(passage), passage.readings[0].chance
        if wait is None and scene.zone and scene.zone.depth(passage.box, size_of(scene.pixels)) < 0:
            return
        if wait is None or chance > wait.chance:
            self._waiting[passage] = _Wait(scene, chance)

    def _report(self, passage: Passage) -> Iterator[Event]:
        text, chance = passage.verdict
        if chance < HOPELESS or sum(reading.chance for reading in passage.readings) < LEAST_EVIDENCE:
            return
        # A container shows its number on several faces, and a lorry may have its plate painted on too.
        is_repeat = text in self._reported.values()
        self._reported[passage], wait = text, self._waiting.pop(passage)
        if not is_repeat:
            fields = _FIELDS[passage.label](passage.verdict, passage.readings)
            if self._allow_list:
                fields["allowed"] = text in self._allow_list and fields.get("valid", True)
            yield Event(passage.label, passage.id, fields, wait.scene)


def _is_sure(passage: Passage) -> bool:
    is_long_enough = passage.seen - passage.born >= LEAST_SECONDS
    return is_long_enough and passage.verdict.chance >= SURE - IMPATIENCE * passage.standing

"""The poses that a training picture may be shown in, to a network that scores each pose's classes apart."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Pose(NamedTuple):
    mirror: bool = False
    angle: int = 0  # Degrees.


def _both_ways(*angles: int) -> tuple[Pose, ...]:
    return tuple(Pose(mirror, angle) for angle in angles for mirror in (False, True))


UPRIGHT = Pose()
_POSES = {"none": (UPRIGHT,), "mirrored": _both_ways(0), "turned": _both_ways(0, 90, 180, 270)}


def poses_of(settings: Mapping[str, Any]) -> tuple[Pose, ...]:
    """Return the poses that a network with these `settings` is trained on. The first is upright."""
    return _POSES[settings.get("poses") or "none"]

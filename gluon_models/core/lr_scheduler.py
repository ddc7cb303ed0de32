"""Learning-rate schedules, as functions from progress (0 to 1) to a factor on the base rate.

Progress rather than steps lets one schedule fit a number of epochs or a number of minutes. LRScheduler and
LRSequential count the same schedules in updates, for `gluon.Trainer`.
"""

import math
from collections.abc import Callable, Sequence

from gluon_models.utils.errors import UserError

Schedule = Callable[[float], float]


def linear(start: float = 1.0, end: float = 0.0) -> Schedule:
    return poly(1, start, end)


def poly(power: float = 2, start: float = 1.0, end: float = 0.0) -> Schedule:
    return lambda progress: end + (start - end) * (1 - progress) ** power


def cosine(start: float = 1.0, end: float = 0.0) -> Schedule:
    return lambda progress: end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def step(milestones: Sequence[float] = (0.7, 0.9), factor: float = 0.1) -> Schedule:
    return lambda progress: factor ** sum(progress >= milestone for milestone in milestones)


def chain(*parts: tuple[float, Schedule]) -> Schedule:
    """Run schedules one after another. Each comes with its length, relative to the others."""
    total = sum(length for length, _ in parts)

    def schedule(progress: float) -> float:
        position = progress * total
        for length, part in parts:
            if position < length:
                return part(position / length)
            position -= length
        return parts[-1][1](1.0)

    return schedule


def with_warmup(schedule: Schedule, share: float) -> Schedule:
    """Ramp up to `schedule` over the first `share` of the run, leaving its milestones in place."""
    ramp = chain((share, linear(0.05, 1)), (1 - share, linear(1, 1)))
    return lambda progress: ramp(progress) * schedule(progress)


SCHEDULES: dict[str, Callable[..., Schedule]] = {"linear": linear, "poly": poly, "cosine": cosine, "step": step}


class LRScheduler:
    """A learning-rate scheduler for `gluon.Trainer`, with GluonCV's arguments.

    Pass `learning_rate` to the trainer too: MXNet's Adam otherwise overwrites `base_lr` with its own default.

    Args:
        mode: `constant`, `step`, `linear`, `poly` or `cosine`.
        base_lr: The initial learning rate.
        target_lr: The final learning rate of the modes `linear`, `poly` and `cosine`.
        niters: The length of the schedule, in updates.
        nepochs: The length of the schedule, in epochs. It overrides `niters`.
        iters_per_epoch: The number of updates in an epoch, which is `len(loader)`.
        offset: The number of updates before the schedule starts.
        power: The exponent of the mode `poly`.
        step_iter: The updates at which the mode `step` multiplies the learning rate by `step_factor`.
        step_epoch: The same milestones, in epochs. It overrides `step_iter`.
        step_factor: The decay factor of the mode `step`.

    Raises:
        UserError: If `mode` is unknown, if `step` has no milestones, or if `nepochs` or `step_epoch` is given without
            `iters_per_epoch`.

    Examples:
        >>> scheduler = LRScheduler("linear", base_lr=1.0, target_lr=0.0, niters=5)
        >>> [scheduler(update) for update in range(6)]
        [1.0, 0.75, 0.5, 0.25, 0.0, 0.0]
    """

    def __init__(
        self,
        mode: str,
        base_lr: float = 0.1,
        target_lr: float = 0,
        niters: int = 0,
        nepochs: int = 0,
        iters_per_epoch: int = 0,
        offset: int = 0,
        power: float = 2,
        step_iter: Sequence[int] | None = None,
        step_epoch: Sequence[int] | None = None,
        step_factor: float = 0.1,
    ) -> None:
        if mode not in ("constant", *SCHEDULES):
            raise UserError(f"There is no mode '{mode}'. Choose from constant, {', '.join(SCHEDULES)}.")
        if mode == "step" and step_iter is None and step_epoch is None:
            raise UserError("The mode 'step' needs step_iter or step_epoch.")
        if (nepochs or step_epoch) and not iters_per_epoch:
            raise UserError("A schedule in epochs needs iters_per_epoch, which is len(loader).")
        self.mode, self.base_lr, self.target_lr = mode, base_lr, target_lr
        self.niters, self.offset = nepochs * iters_per_epoch or niters, offset
        self.power, self.step_factor = power, step_factor
        self.milestones = [epoch * iters_per_epoch for epoch in step_epoch] if step_epoch else step_iter or ()

    def __call__(self, num_update: int) -> float:
        """Compute the learning rate of an update.

        Args:
            num_update: The number of updates so far.

        Returns:
            The learning rate. It is constant before the schedule starts and after it ends.
        """
        last = max(self.niters - 1, 1) if self.niters else math.inf
        done = min(max(num_update - self.offset, 0), last)
        if self.mode == "constant":
            return self.base_lr
        if self.mode == "step":
            return self.base_lr * step(self.milestones, self.step_factor)(done)
        options = (self.power,) if self.mode == "poly" else ()
        return SCHEDULES[self.mode](*options, self.base_lr, self.target_lr)(done / last)


class LRSequential:
    """A sequence of schedulers, such as a warmup followed by a decay.

    Args:
        schedulers: One or more schedulers, in order. Each runs for its own `niters` updates.

    Examples:
        >>> warmup = LRScheduler("linear", base_lr=0.0, target_lr=1.0, niters=3)
        >>> decay = LRScheduler("step", base_lr=1.0, niters=4, step_iter=[2], step_factor=0.1)
        >>> [LRSequential([warmup, decay])(update) for update in range(7)]
        [0.0, 0.5, 1.0, 1.0, 1.0, 0.1, 0.1]
    """

    def __init__(self, schedulers: Sequence[LRScheduler]) -> None:
        self.schedulers = list(schedulers)
        self.base_lr = max(part.base_lr for part in self.schedulers)  # MXNet holds this against its `learning_rate`.

    def __call__(self, num_update: int) -> float:
        """Compute the learning rate of an update.

        Args:
            num_update: The number of updates since the start of the first scheduler.

        Returns:
            The learning rate of the scheduler that is active at that update.
        """
        *earlier, last = self.schedulers
        for part in earlier:
            if num_update < part.niters:
                return part(num_update)
            num_update -= part.niters
        return last(num_update)

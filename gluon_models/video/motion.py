"""Where tracked boxes should be by now: a Kalman filter for each, all run at once.

A box's state is its centre's x and y and the logarithms of its width and height. Each of the four has a speed, and is
filtered alone. Doubts are in the box's own size and time is in seconds, so neither resolution nor rate matters.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

# Standard deviations, for x, y, width and height.
FIRST_JITTER = np.array([0.05, 0.05, 0.12, 0.1])  # Of a detector's boxes, until their own is learnt.
FIRST_SPEED = np.array([3.0, 3.0, 0.5, 0.5])  # Of a new object, in a second.
SWERVE = np.array([0.8, 0.8, 0.2, 0.2])  # Of the change in speed, after a second.
WANDER = np.array([0.1, 0.1, 0.15, 0.1])  # Of what no speed explains, after a second.
LEAST_JITTER = 0.02
TRUNCATED_JITTER = np.array([0.15, 0.15, 0.4, 0.4])  # Of a first box that may show only a part of its object.
RELATIVE_SPEED_ERROR = 0.1  # Of a new object that starts at a known velocity.
REFERENCE_STEP = 1 / 30  # A faster camera is used for faster objects, so FIRST_SPEED grows with its frame rate.
TAILS = 6.0  # Student's degrees of freedom. Detectors stray far more often than a normal distribution allows.
# A surprise is a squared error over its expected variance. The jitter is learnt over about a hundred boxes.
USUAL_SURPRISE, OUTLIER, LEARNING_RATE = 0.7, 4.0, 0.01

STATE, SPEED, VARIANCE, COVARIANCE, SPEED_VARIANCE = range(5)  # The rows of a filter.
_CENTRES_AND_SIZES = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
# From a state to the logarithms of 1 / unit². A thin object may move as fast across as along, so the unit of x or y
# lies between that side and the mean side.
_UNITS = -np.array([[0, 0, 0, 0], [0, 0, 0, 0], [1.5, 0.5, 0, 0], [0.5, 1.5, 0, 0]])
_HALVES = np.full((4, 1), 0.5)  # A dot product is faster than a sum and a division.


def as_states(boxes: np.ndarray) -> np.ndarray:
    states = boxes.dot(_CENTRES_AND_SIZES)
    states[:, 2:] = np.log(np.maximum(states, 1e-6))[:, 2:]  # A contiguous array is faster than half of one.
    return states


@lru_cache(maxsize=64)
def _step(seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix that moves a filter's five rows on, and the doubt that the time adds to them."""
    transition = np.eye(5)
    transition[STATE, SPEED] = transition[COVARIANCE, SPEED_VARIANCE] = seconds
    transition[VARIANCE, COVARIANCE], transition[VARIANCE, SPEED_VARIANCE] = 2 * seconds, seconds**2
    doubt = np.outer([0, 0, seconds**3 / 3, seconds**2 / 2, seconds], SWERVE**2)
    doubt[VARIANCE] += WANDER**2 * seconds
    return transition, doubt[:, None]


class Motion:
    def __init__(self) -> None:
        self._filters = np.empty((5, 0, 4))
        self._noise = FIRST_JITTER**2

    @property
    def centers(self) -> np.ndarray:
        return self._filters[STATE, :, :2]

    @property
    def boxes(self) -> np.ndarray:
        half_sizes = np.exp(self._filters[STATE, :, 2:]) / 2
        return np.concatenate([self.centers - half_sizes, self.centers + half_sizes], 1)

    @property
    def velocities(self) -> np.ndarray:
        """A writable view of the centers' velocities, in pixels a second."""
        return self._filters[SPEED, :, :2]

    def add(
        self, states: np.ndarray, velocities: Sequence[Sequence[float]], is_truncated: list[bool], step: float
    ) -> None:
        """Append a filter for each of `states`. `step` is the time between frames."""
        rate_factor = max(REFERENCE_STEP / (step or math.inf), 1) ** 2
        filters = [
            self._create_filter(*arguments, rate_factor)
            for arguments in zip(states.tolist(), velocities, is_truncated, strict=True)
        ]
        self._filters = np.concatenate([self._filters, np.array(filters).reshape(-1, 5, 4).swapaxes(0, 1)], 1)

    def reset(self, row: int, state: np.ndarray, velocity: Sequence[float]) -> None:
        self._filters[:, row] = np.reshape(self._create_filter(state.tolist(), velocity, True), (5, 4))

    def _create_filter(
        self, state: list[float], velocity: Sequence[float], is_truncated: bool, rate_factor: float = 1.0
    ) -> list[float]:
        """Return the five rows of a new filter, flattened. `rate_factor` scales the variance of its center's speed."""
        variances = (TRUNCATED_JITTER**2 if is_truncated else self._noise).tolist()
        speed_variances = [speed**2 for speed in FIRST_SPEED.tolist()]
        for axis in (0, 1):
            error = RELATIVE_SPEED_ERROR * velocity[axis] / math.exp(state[2 + axis])
            speed_variances[axis] = (speed_variances[axis] + error * error) * rate_factor
        return [*state, *velocity, 0.0, 0.0, *variances, 0.0, 0.0, 0.0, 0.0, *speed_variances]

    def accelerate(self, rows: np.ndarray, shift: np.ndarray, velocity_change: np.ndarray) -> None:
        """Apply a change of speed that began after the previous frame, and may go on."""
        self._filters[STATE, rows, :2] += shift
        self._filters[SPEED, rows, :2] += velocity_change
        self._filters[SPEED_VARIANCE, rows, :2] += FIRST_SPEED[:2] ** 2

    def keep(self, is_kept: list[bool]) -> None:
        self._filters = self._filters.compress(is_kept, 1)

    def advance(self, seconds: float) -> None:
        transition, doubt = _step(round(seconds, 4))
        self._filters = transition.dot(self._filters.reshape(5, -1)).reshape(self._filters.shape) + doubt

    def likelihoods(self, states: np.ndarray) -> np.ndarray:
        """Return the log-likelihood, but for a constant, of each box at `states`: (K, 4), or (boxes, K, 4)."""
        expected, spread = self._filters[STATE], self._filters[VARIANCE] + self._noise
        weights = np.exp(expected.dot(_UNITS)) / spread
        errors = states - expected[:, None]
        surprises = (errors * errors @ weights[..., None])[..., 0]
        return -(TAILS + 4) / 2 * np.log1p(surprises / TAILS) - np.log(spread).dot(_HALVES)

    def correct(self, rows: np.ndarray, states: np.ndarray) -> None:
        filters = self._filters.take(rows, 1)
        estimates, speeds, speed_variances = filters[STATE], filters[SPEED], filters[SPEED_VARIANCE]
        variances, covariances = filters[VARIANCE], filters[COVARIANCE]
        errors, spread = states - estimates, variances + self._noise
        surprises = errors * errors * np.exp(states.dot(_UNITS)) / spread
        # A box that is half hidden, or that takes in a neighbour, must not drag its track off course.
        spread *= np.sqrt(1.0 + surprises / OUTLIER)
        gains, speed_gains = variances / spread, covariances / spread
        estimates += gains * errors
        speeds += speed_gains * errors
        speed_variances -= speed_gains * covariances
        covariances -= gains * covariances
        variances -= gains * variances
        self._filters[:, rows] = filters
        self._learn_jitter(surprises)

    def _learn_jitter(self, surprises: np.ndarray) -> None:
        """A steady detector lets neighbours be told apart more finely, and a dancer's box needs more room."""
        sums, expected_sum = np.add.reduce(np.minimum(surprises, OUTLIER)).tolist(), USUAL_SURPRISE * len(surprises)
        rate = LEARNING_RATE / (1 + 4 * LEARNING_RATE * len(surprises))  # A crowd must not make it overshoot.
        noise = zip(self._noise.tolist(), sums, strict=True)
        self._noise = np.array(
            [max(variance * math.exp(rate * (total - expected_sum)), LEAST_JITTER**2) for variance, total in noise]
        )

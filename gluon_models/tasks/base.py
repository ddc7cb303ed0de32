"""What a task supplies to training, scoring and `check`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple

import numpy as np

from gluon_models.data.dataset import Dataset, Problem, S
from gluon_models.inference.predictor import Predictor
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.evaluator import Evaluator
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike

NEAR_ZERO = 0.01  # Of a score from 0 to 1.
SizeOption = int | str | Sequence[int] | None


class Examples(NamedTuple):
    """The training examples of one epoch."""

    length: int
    # From an index, a source of randomness and the run's progress to an augmented example with an `image`.
    draw: Callable[[int, np.random.Generator, float], Any]
    # From the run's progress to how many of a batch's places each example fills, for examples that grow.
    places: Callable[[float], int] = lambda progress: 1
    per_image: float = 1  # How many examples hold as many pixels as predicting one image takes.


def epoch_length(real: int, generated_share: float) -> int:
    """Return the length of an epoch in which indices from `real` up stand for generated examples."""
    if not 0 <= generated_share <= 0.999:
        raise UserError(f"`generated` is a share from 0 to 0.999, but is {generated_share}.")
    return round(real / (1 - generated_share))


class Task(Generic[S]):
    """The base class of tasks: how a kind of dataset is read, augmented and scored.

    A subclass is a dataclass whose fields are options of `train`. It sets `headline`, and implements `read`,
    `fit_spec`, `examples` and `evaluate`. `describe` and `draw_truth` add to the output of `check`.
    """

    headline: tuple[str, ...]  # The figures to log. The first picks the best weights and judges int8.
    lacks: ClassVar[tuple[str, ...]] = ()  # The inherited options, and the parts of `augment`, that it has no use for.
    output_descriptions: ClassVar[Mapping[str, str]] = {}  # Each graph output's shape and meaning, for spec.json.
    generates_examples = False  # If so, a class that is rare in the user's labels can still be learnt.

    def read(self, data: PathLike, spec: ModelSpec | None = None) -> Dataset[S]:
        """Read a dataset.

        Args:
            data: The dataset directory.
            spec: The spec of the model that will use it, if there is one.

        Returns:
            The usable samples, and a problem for each file that was skipped.
        """
        raise NotImplementedError

    def describe(self, dataset: Dataset[S], input_side: int | None) -> dict[str, Any]:
        """Return the counts that `check` shows, and add what the set as a whole gets wrong to its problems."""
        return {}

    def bind_spec(self, spec: ModelSpec) -> "Task[S]":
        """Return this task with the options that `fit_spec` chose for `spec`, so that `describe` reports them."""
        return self

    def inherit(self, spec: ModelSpec) -> ModelSpec:
        """Return a trained model's `spec` without what held only for its own data."""
        return spec

    def fit_spec(self, spec: ModelSpec, samples: Sequence[S], size: SizeOption, inherited: bool) -> ModelSpec:
        """Fit a model's spec to the training data.

        Args:
            spec: The architecture's default spec, or that of the model that training starts from.
            samples: The training samples.
            size: The `size` argument of `train`.
            inherited: Whether `spec` comes from a trained model.

        Returns:
            `spec` with its classes, its input size, and any setting that depends on the data.
        """
        raise NotImplementedError

    def examples(self, samples: Sequence[S], spec: ModelSpec) -> Examples:
        """Define the training examples.

        Args:
            samples: The training samples.
            spec: The result of `fit_spec`.

        Returns:
            The length of an epoch, and a function that returns the augmented example at an index.
        """
        raise NotImplementedError

    def training_defaults(self, samples: Sequence[S], spec: ModelSpec) -> dict[str, Any]:
        """Return the defaults of TrainSettings that the training samples decide."""
        return {}

    def mismatches(self, dataset: Dataset[S], samples: Sequence[S], spec: ModelSpec) -> list[Problem]:
        """Return how `samples` differ from what the model was trained for."""
        return []

    def samples_to_choose_by(self, validation: Sequence[S]) -> Sequence[S]:
        """Return what a run picks its best weights by."""
        return validation

    def evaluate(self, model: Predictor[Any], samples: Sequence[S]) -> Evaluator:
        """Score a model.

        Args:
            model: The task's predictor.
            samples: The samples to predict.

        Returns:
            An object whose `summarise()` returns the metrics by name, including those in `headline`.
        """
        raise NotImplementedError

    def has_learnt(self, scores: Mapping[str, Any]) -> bool:
        return scores[self.headline[0]] >= NEAR_ZERO

    def tune(self, spec: ModelSpec, evaluator: Any) -> ModelSpec:
        """Return `spec` with what validation results decide."""
        return spec

    def pictures(self, samples: Sequence[S], spec: ModelSpec) -> dict[str, np.ndarray]:
        """Return captioned pictures about the training samples, for the report."""
        return {}

    def draw_truth(self, sample: S) -> np.ndarray:
        """Return the BGR image of `sample` with its ground truth drawn on it. By default nothing is drawn."""
        return sample.read()

    def draw_result(self, model: Predictor[Any], sample: S) -> np.ndarray:
        return model.predict(image := sample.read()).draw(image)

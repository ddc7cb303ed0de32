"""What the readers find, as Gluon data sets. As in GluonCV, an item is an (H, W, 3) RGB NDArray and its label."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, Generic

import numpy as np

from gluon_models.data.dataset import Dataset, S
from gluon_models.data.detection.reading import BoxSample, boxes_of, class_ids_of, class_names, read_detection_set
from gluon_models.data.lanes.reading import LaneSample, read_lane_set
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike
from gluon_models.utils.mx import mx, nd

Transform = Callable[[Any, Any], Any]
MOST_PROBLEMS_SHOWN = 20
log = logging.getLogger(__name__)


class LabelledImages(mx.gluon.data.Dataset, Generic[S]):
    """One split of a set, the same that `train` and `evaluate` take."""

    def __init__(self, dataset: Dataset[S], split: str, transform: Transform | None) -> None:
        self.root, self.split, self.samples = dataset.root, split, dataset.split(split)
        self.problems, self.value_range = dataset.problems, dataset.value_range
        self._transform = transform
        if not self.samples:
            raise UserError(f'{self.root}: has no {split} split. Pass "all" for every image in it.')
        for problem in self.problems[:MOST_PROBLEMS_SHOWN]:
            log.warning("%s", problem)
        if len(self.problems) > MOST_PROBLEMS_SHOWN:
            log.warning("The data set's `problems` has all %d.", len(self.problems))

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Any:
        sample = self.samples[index]
        item = nd.array(self._pixels(sample)[..., ::-1], dtype=np.uint8), self._label(sample)
        return self._transform(*item) if self._transform else item

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.root}: {len(self)} {self.split} images>"

    def _pixels(self, sample: S) -> np.ndarray:
        return sample.read()

    def _label(self, sample: S) -> Any:
        raise NotImplementedError


class VOCDetection(LabelledImages[BoxSample]):
    """An object detection dataset, in Pascal VOC format or any other format that `train` reads.

    An item is an (H, W, 3) RGB NDArray and an (N, 6) label: x0, y0, x1, y1, the index in `classes`, and 1 for a
    difficult object. The index -1 marks a region to ignore: a crowd, or an object that is not in `classes`.

    Args:
        root: The dataset directory.
        split: `train`, `val`, `test` or `all`.
        transform: A function that is applied to each item as `transform(image, label)`.
        classes: The class names, by class id. By default, those of the training split.
        **reading: `rename` and `rescale_labels`, as in `train`.

    Raises:
        UserError: If `root` contains no readable labels, or if `split` is unknown or empty.

    Examples:
        ```python
        image, label = VOCDetection("pills", "val")[0]
        ```
    """

    def __init__(
        self,
        root: PathLike,
        split: str = "train",
        transform: Transform | None = None,
        classes: Sequence[str] | None = None,
        **reading: Any,
    ) -> None:
        dataset = read_detection_set(root, **reading)
        super().__init__(dataset, split, transform)
        self.classes = tuple(classes or class_names(dataset.split("train") or self.samples))
        self.index_map = {name: index for index, name in enumerate(self.classes)}

    def _label(self, sample: BoxSample) -> np.ndarray:
        objects = sample.objects
        columns = boxes_of(objects), class_ids_of(objects, self.index_map), [item.difficult for item in objects]
        return np.column_stack(columns).astype(np.float32)


class TuSimple(LabelledImages[LaneSample]):
    """A lane dataset, in TuSimple format or any other format that `train` reads.

    An item is an (H, W, 3) RGB NDArray and a list with the (P, 2) points of each lane, in pixels.

    Args:
        root: The dataset directory.
        split: `train`, `val`, `test` or `all`.
        transform: A function that is applied to each item as `transform(image, label)`.

    Raises:
        UserError: If `root` contains no readable labels, or if `split` is unknown or empty.
    """

    def __init__(self, root: PathLike, split: str = "train", transform: Transform | None = None) -> None:
        super().__init__(read_lane_set(root), split, transform)

    def _label(self, sample: LaneSample) -> list[np.ndarray]:
        return [lane.copy() for lane in sample.lanes]

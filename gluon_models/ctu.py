"""The Ctu classes: thin facades over the library."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gluon_models import zoo
from gluon_models.inference.predictor import Predictor
from gluon_models.loading import load
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike
from gluon_models.utils.image import ImageLike, as_bgr, read_image

_OPTIMIZERS = {0: ("adam", 0.0), 1: ("sgd", 0.0005), 2: ("adagrad", 0.0)}


class _Ctu:
    """The methods that the five Ctu classes share."""

    family: str
    default_arch: str

    def __init__(self, USEGPU: str | None = None, image_size: int | str | Sequence[int] | None = None) -> None:
        self._options: dict[str, Any] = {"devices": USEGPU, "size": image_size}
        self.model: Predictor[Any] | None = None

    def InitModel(
        self,
        DataDir: PathLike,
        batch_size: int | None = None,
        Pre_Model: PathLike | None = None,
        num_workers: int = 0,
        backbone: str | None = None,
        **options: Any,
    ) -> None:
        """Select the dataset and the network for `train`.

        Args:
            DataDir: The directory of labeled images.
            batch_size: The batch size. By default the model's own.
            Pre_Model: A trained model to start from.
            num_workers: The number of data loading workers. 0 chooses one for the machine.
            backbone: The part of an architecture's name after its family, such as `resnet18`. By default that of
                `Pre_Model`, or else the class's default architecture.
            **options: Other arguments of `gluon_models.train`.

        Raises:
            UserError: `DataDir` doesn't exist, `backbone` is unknown, or `Pre_Model` can't be loaded.
        """
        if backbone:
            arch = f"{self.family}_{backbone}"
        else:
            arch = zoo.load_net(Pre_Model).spec.arch if Pre_Model else self.default_arch
        zoo.entry(arch)
        if not Path(DataDir).exists():
            raise UserError(f"{DataDir}: no such folder. Pass the folder that holds the images and their labels.")
        chosen = {"batch_size": batch_size, "init": Pre_Model or None, "workers": num_workers}
        self._run: dict[str, Any] = {"arch": arch, "data": DataDir} | self._options | chosen | options

    def train(
        self,
        TrainNum: int | None = None,
        learning_rate: float | None = None,
        lr_decay_epoch: str | Sequence[int] | None = None,
        lr_decay: float | None = None,
        ModelPath: PathLike | None = None,
        optim: int | None = None,
        **options: Any,
    ) -> None:
        """Train and export the model that `InitModel` selected, and load it for `predict`.

        Args:
            TrainNum: The number of epochs. By default it is fitted to the dataset.
            learning_rate: The peak learning rate. By default the model's own.
            lr_decay_epoch: The epochs at which the learning rate decays, as in `"50,100"`. Requires `TrainNum`.
            lr_decay: The decay factor at those epochs. By default 0.1.
            ModelPath: The run directory. By default `./Model`.
            optim: 0 for Adam, 1 for SGD or 2 for AdaGrad. By default the model's own optimizer.
            **options: Other arguments of `gluon_models.train`. They override those of `InitModel`.

        Raises:
            UserError: `InitModel` was not called, an argument is invalid, MXNet is not installed, or a GPU in `USEGPU`
                is not usable.
        """
        from gluon_models.training import train

        if not hasattr(self, "_run"):
            raise UserError("Call InitModel before train.")
        named = {"epochs": TrainNum, "learning_rate": learning_rate, "decay": lr_decay, "out": ModelPath}
        given = {name: value for name, value in (named | options).items() if value is not None}
        settings: dict[str, Any] = {"out": "./Model"} | self._run | given
        if optim is not None:
            if optim not in _OPTIMIZERS:
                raise UserError(f"optim is 0 for Adam, 1 for SGD or 2 for AdaGrad, but is {optim!r}.")
            optimizer, weight_decay = _OPTIMIZERS[optim]
            settings = {"weight_decay": weight_decay} | settings | {"optimizer": optimizer}
        if lr_decay_epoch is not None:
            milestones = _milestones(lr_decay_epoch, settings.get("epochs"))
            settings = {"schedule": "step", "decay": 0.1} | settings | {"milestones": milestones}
        elif lr_decay is not None and "milestones" not in settings:
            raise UserError('lr_decay has no effect without lr_decay_epoch. Give the epochs, as in "50,100".')
        self.LoadModel(train(**settings))

    def LoadModel(self, ModelPath: PathLike, backend: str = "openvino") -> None:
        """Load a trained model for `predict`. The default back end needs neither MXNet nor a GPU.

        Args:
            ModelPath: A run directory, an ONNX file, or the name of a pretrained model.
            backend: The back end, as in `gluon_models.load`. `"onnxruntime:cuda"` predicts on a GPU.

        Raises:
            UserError: The model can't be loaded, or is for another task than this class.
        """
        model = load(ModelPath, backend)
        task = zoo.entry(self.default_arch).task
        if model.spec.task != task:
            raise UserError(f"{ModelPath}: a model for {model.spec.task}, but {type(self).__name__} is for {task}.")
        self.model = model

    def read_image(self, path: PathLike) -> np.ndarray | None:
        """Read an image file.

        Args:
            path: The file's path.

        Returns:
            A BGR array, or None if the file is missing or is not an image.
        """
        try:
            return read_image(path, value_range=self.model.spec.value_range if self.model else None)
        except UserError:
            return None

    def predict(
        self,
        image: ImageLike,
        confidence: float | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
    ) -> dict[str, Any]:
        """Run the loaded model on one image.

        Args:
            image: A BGR array, a PIL image or a path.
            confidence: The minimum score, from 0 to 1. By default the model's own threshold.
            mean: The normalization mean. If given, it must equal the model's own.
            std: The normalization standard deviation. If given, it must equal the model's own.

        Returns:
            A dict with `image_result` (an annotated BGR copy), `time` (in milliseconds), and the task's keys: `bbox`
                for a detector, `text` and `score` for the reader, or `lanes`.

        Raises:
            UserError: No model is loaded, `image` is unreadable, or `confidence`, `mean` or `std` is invalid.
        """
        started = time.perf_counter()
        if self.model is None:
            raise UserError("Call LoadModel or train before predict.")
        for name, given, own in (("mean", mean, self.model.spec.mean), ("std", std, self.model.spec.std)):
            if given is not None and not (np.size(given) in (1, 3) and np.allclose(given, own, atol=1e-4)):
                raise UserError(f"This model was trained with the {name} {own}, not {given}. Leave {name} out.")
        pixels = as_bgr(image, self.model.spec.value_range)
        result = self.model.predict(pixels, confidence)
        answer = self._answer(result) | {"image_result": result.draw(pixels)}
        return answer | {"time": (time.perf_counter() - started) * 1000}

    def _answer(self, result: Any) -> dict[str, Any]:
        return result.to_dict()


def _milestones(epochs: str | Sequence[int], total: int | None) -> list[float]:
    if not total:
        raise UserError("lr_decay_epoch needs TrainNum, the number of epochs.")
    try:
        words = epochs.replace("，", ",").replace(",", " ").split() if isinstance(epochs, str) else epochs
        return [int(word) / total for word in words if int(word) <= total]  # Later ones never come.
    except (TypeError, ValueError) as error:
        raise UserError(f'lr_decay_epoch lists epochs, as in "50,100", but is {epochs!r}.') from error


class _CtuDetector(_Ctu):
    def _answer(self, result: Any) -> dict[str, Any]:
        boxes = np.rint(result.boxes).astype(int).tolist()
        return {
            "bbox": [[tuple(box), d.class_id, d.label, f"{d.score:.0%}"] for box, d in zip(boxes, result, strict=True)]
        }


class Ctu_CenterNet(_CtuDetector):
    """A CenterNet detector with the Ctu interface. The default architecture is `centernet`.

    In `InitModel`, `backbone` may be `lite`, `mobilenetv2`, `resnet18`, `resnet34`, `resnet50` or `dla34`.

    Args:
        USEGPU: The GPUs to train on, as in `"0,1"`; `""` or `"-1"` for the CPU. By default the available GPUs, or else
            the CPU. Prediction ignores it.
        image_size: The input size to train at. A loaded model keeps its own.

    Examples:
        ```python
        ctu = Ctu_CenterNet(USEGPU="0")
        ctu.LoadModel("./Model")
        print(ctu.predict(ctu.read_image("photo.jpg"))["bbox"])
        ```
    """

    family = default_arch = "centernet"


class Ctu_YoloV3(_CtuDetector):
    """A YOLOv3 detector with the Ctu interface. The default architecture is `yolov3_tiny`.

    In `InitModel`, `backbone` may be `tiny`, `resnet18` or `darknet53`.

    Args:
        USEGPU: The GPUs to train on, as in `"0,1"`; `""` or `"-1"` for the CPU. By default the available GPUs, or else
            the CPU. Prediction ignores it.
        image_size: The input size to train at. A loaded model keeps its own.

    Examples:
        ```python
        ctu = Ctu_YoloV3(USEGPU="0")
        ctu.LoadModel("./Model")
        print(ctu.predict(ctu.read_image("photo.jpg"))["bbox"])
        ```
    """

    family, default_arch = "yolov3", "yolov3_tiny"


class Ctu_SSD(_CtuDetector):
    """An SSD detector with the Ctu interface. The default architecture is `ssd_darknet19`.

    In `InitModel`, `backbone` may be `darknet19` or `resnet18`.

    Args:
        USEGPU: The GPUs to train on, as in `"0,1"`; `""` or `"-1"` for the CPU. By default the available GPUs, or else
            the CPU. Prediction ignores it.
        image_size: The input size to train at. A loaded model keeps its own.

    Examples:
        ```python
        ctu = Ctu_SSD(USEGPU="0")
        ctu.LoadModel("./Model")
        print(ctu.predict(ctu.read_image("photo.jpg"))["bbox"])
        ```
    """

    family, default_arch = "ssd", "ssd_darknet19"


class Ctu_CRNN(_Ctu):
    """A reader of one line of text with the Ctu interface. The default architecture is `crnn`.

    In `InitModel`, `backbone` may be `small`, `medium`, `big` or `lstm`.

    Args:
        USEGPU: The GPUs to train on, as in `"0,1"`; `""` or `"-1"` for the CPU. By default the available GPUs, or else
            the CPU. Prediction ignores it.
        image_size: The input size to train at. A loaded model keeps its own.

    Examples:
        ```python
        ctu = Ctu_CRNN(USEGPU="0")
        ctu.LoadModel("./Model")
        print(ctu.predict(ctu.read_image("photo.jpg"))["text"])
        ```
    """

    family = default_arch = "crnn"


class Ctu_LaneNet(_Ctu):
    """A lane detector with the Ctu interface. The default architecture is `lanenet`.

    In `InitModel`, `backbone` may be `enet`.

    Args:
        USEGPU: The GPUs to train on, as in `"0,1"`; `""` or `"-1"` for the CPU. By default the available GPUs, or else
            the CPU. Prediction ignores it.
        image_size: The input size to train at. A loaded model keeps its own.

    Examples:
        ```python
        ctu = Ctu_LaneNet(USEGPU="0")
        ctu.LoadModel("./Model")
        print(ctu.predict(ctu.read_image("photo.jpg"))["lanes"])
        ```
    """

    family = default_arch = "lanenet"

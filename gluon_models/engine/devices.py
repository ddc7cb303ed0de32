"""From the user's words to MXNet contexts, and to a batch that suits them."""

import ctypes
import logging
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

from gluon_models.engine.settings import TrainSettings
from gluon_models.utils.errors import UserError
from gluon_models.utils.mx import mx, nd

Devices = str | int | Sequence[str | int] | None
LEAST_PER_DEVICE = 4  # Images. With fewer, a BatchNorm's statistics are mostly noise.
LEAST_STEPS = 8  # In an epoch. A default batch stops growing there, so that a small set's epochs still teach.
log = logging.getLogger(__name__)


def _count_mxnet_gpus() -> int:
    try:
        return mx.context.num_gpus()
    except mx.MXNetError:  # A CUDA build with no driver.
        return 0


def _count_torch_gpus() -> int:
    try:
        ctypes.CDLL("libcuda.so.1")  # Without NVIDIA's driver, spare the seconds that importing PyTorch takes.
        return import_module("torch").cuda.device_count()
    except (OSError, ModuleNotFoundError):
        return 0


def count_gpus() -> int:
    """Return the number of GPUs that either executor sees."""
    return _count_mxnet_gpus() or _count_torch_gpus()


def get_mxnet_gpu_error(index: int) -> str | None:
    """Return why MXNet can't use GPU `index`, or None if it can."""
    if not mx.runtime.Features().is_enabled("CUDA"):
        return 'this MXNet build has no CUDA (the "gpu" extra installs one that has)'
    if index >= _count_mxnet_gpus():
        return f"CUDA finds {_count_mxnet_gpus()} GPUs"
    try:
        (nd.ones(1, mx.gpu(index)) + 1).wait_to_read()
    except mx.MXNetError as error:
        return f"MXNet, whose kernels are for compute capability 5.0 to 8.6, says: {str(error).splitlines()[-1]}"
    return None


def get_torch_gpu_error(index: int) -> str | None:
    """Return why PyTorch can't use GPU `index`, or None if it can."""
    if find_spec("torch") is None:
        return 'PyTorch is not installed (the "torch" extra installs it)'
    if index >= _count_torch_gpus():
        return f"PyTorch finds {_count_torch_gpus()} GPUs"
    try:
        (import_module("torch").ones(1, device=f"cuda:{index}") + 1).item()
    except RuntimeError as error:
        return f"PyTorch says: {str(error).splitlines()[0]}"
    return None


def _get_gpu_error(index: int) -> str | None:
    """Return why neither executor can use GPU `index`, or None if one can."""
    if (mxnet_error := get_mxnet_gpu_error(index)) and (torch_error := get_torch_gpu_error(index)):
        return f"{mxnet_error}, and {torch_error}"
    return None


def describe_gpus() -> list[str]:
    """Return a line for each GPU, which names the executor that trains on it or says why none can."""
    lines = []
    for index in range(count_gpus()):
        executor = "PyTorch" if get_mxnet_gpu_error(index) else "MXNet"
        error = _get_gpu_error(index)
        lines.append(f"GPU {index} is not usable: {error}" if error else f"GPU {index} trains through {executor}")
    return lines


def parse_devices(devices: Devices) -> list[mx.Context]:
    """Parse `cpu`, `0,1` or `cpu:0,cpu:1`. None means the GPUs present, else the CPU."""
    if devices is None:
        devices = range(count_gpus()) or "cpu"
    words = str(devices).split(",") if isinstance(devices, str | int) else map(str, devices)
    contexts = []
    for word in (word.strip().lower() for word in words):
        if word in ("", "-1", "cpu"):
            word = "cpu:0"
        match = re.fullmatch(r"(?:(cpu|gpu|cuda):)?(\d+)", word)
        if not match:
            raise UserError(f"'{word}' is no device. Pass cpu, GPU numbers such as 0,1, or cpu:0,cpu:1.")
        index = int(match[2])
        if match[1] != "cpu" and (error := _get_gpu_error(index)):
            raise UserError(
                f'GPU {index} is not usable: {error}. For the CPU, pass --devices cpu, or USEGPU="" to a Ctu class.'
            )
        contexts.append(mx.cpu(index) if match[1] == "cpu" else mx.gpu(index))
    return list(dict.fromkeys(contexts))


def is_plain_cpu(devices: Sequence[mx.Context]) -> bool:
    return len(devices) == 1 and devices[0].device_type == "cpu"


def for_devices(settings: TrainSettings, given: Collection[str], devices: int, epoch_length: int) -> TrainSettings:
    """Return `settings` with the model's batch on each device. Those that the user has `given` stay."""
    if "batch_size" in given:
        return settings
    each = max(min(settings.batch_size, epoch_length // (LEAST_STEPS * devices)), LEAST_PER_DEVICE)
    batch_size = max(each * devices, settings.batch_size)
    # A gradient's noise falls with the root of the batch, so the steps may be that much longer, and fewer.
    gain = math.sqrt(batch_size / settings.batch_size)
    scaled = {"learning_rate": settings.learning_rate * gain, "default_steps": math.ceil(settings.default_steps / gain)}
    changes = {name: value for name, value in scaled.items() if name not in given}
    return replace(settings, batch_size=batch_size, **changes)  # type: ignore[arg-type]


def busy_devices(devices: list[mx.Context], batch_size: int, are_named: bool) -> list[mx.Context]:
    """Return as many `devices` as a batch has enough images for, or all if the user has named them."""
    enough_for = max(1, batch_size // LEAST_PER_DEVICE)
    if len(devices) <= enough_for:
        return devices
    log.warning(
        "A batch of %d gives %d devices too few images each for BatchNorm. %s Raise --batch-size to %d.",
        batch_size,
        len(devices),
        "It may learn badly." if are_named else f"Training on {enough_for} of them.",
        LEAST_PER_DEVICE * len(devices),
    )
    return devices if are_named else devices[:enough_for]

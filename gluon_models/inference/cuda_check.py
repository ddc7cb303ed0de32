"""`doctor`'s check of prediction on a GPU: `python -m gluon_models.inference.cuda_check`."""

import sys

import numpy as np

from gluon_models.inference.backends import open_backend, run_batch
from gluon_models.inference.batching import MAX_BATCH_SIZE
from gluon_models.utils.errors import UserError

MAX_PROBABILITY_ERROR = 0.1  # Only the CPU rounds the activations to 8 bits.


def check_cuda_prediction() -> None:
    """Raise UserError unless a batch on the CUDA provider gives the CPU's outputs."""
    gpu_backend, cpu_backend = (open_backend("plate_reader", name) for name in ("onnxruntime:cuda", "onnxruntime"))
    image = np.full((*cpu_backend.spec.input_size[::-1], 3), 128, np.uint8)
    actual = run_batch(gpu_backend, [image] * MAX_BATCH_SIZE, 0)[-1]["probabilities"]
    error = np.abs(actual - cpu_backend(image)["probabilities"]).max()
    if not error <= MAX_PROBABILITY_ERROR:
        raise UserError(f"its probabilities differ from the CPU's by {error:.2g}")


if __name__ == "__main__":
    try:
        check_cuda_prediction()
    except UserError as error:
        sys.exit(str(error))

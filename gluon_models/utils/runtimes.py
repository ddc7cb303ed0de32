"""Starting OpenVINO and ONNX Runtime, with their telemetry off for this process only."""

import os
import sys
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from gluon_models.utils.cores import usable_cores
from gluon_models.utils.errors import UserError

NVIDIA_PROVIDERS = ("cuda", "tensorrt")
CUDA_INSTALL_HINT = (
    'For an NVIDIA GPU, run `pip uninstall onnxruntime onnxruntime-gpu`, then install the "cuda" extra '
    '(pip install ".[cuda]").'
)


@cache
def import_openvino() -> ModuleType:
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    # Importing the model converter is what starts the telemetry, and OpenVINO carries on without it.
    converter = "openvino.tools.ovc"
    sys.modules[converter] = None  # type: ignore[assignment]
    try:
        openvino = import_module("openvino")
    finally:
        del sys.modules[converter]
    # The rest of the user's program may still want it.
    vars(openvino)["convert_model"] = lambda *args, **kwargs: import_module(converter).convert_model(*args, **kwargs)
    return openvino


@cache
def import_onnxruntime() -> ModuleType:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        onnxruntime = import_module("onnxruntime")
    except ModuleNotFoundError as error:
        raise UserError(
            'ONNX Runtime is not installed. For a CPU, install the "onnxruntime" extra (pip install ".[onnxruntime]"). '
            f"{CUDA_INSTALL_HINT}"
        ) from error
    onnxruntime.disable_telemetry_events()
    return onnxruntime


@cache
def resolve_provider(provider: str) -> str:
    """Return ONNX Runtime's name for `provider`, such as "cuda", and load the libraries that it needs."""
    onnxruntime = import_onnxruntime()
    names = {name.removesuffix("ExecutionProvider").lower(): name for name in onnxruntime.get_available_providers()}
    names.pop("azure", None)  # It calls a remote service.
    if provider not in names:
        raise UserError(
            f"ONNX Runtime has no '{provider}' provider here, only: {', '.join(names)}. {CUDA_INSTALL_HINT}"
        )
    if provider in NVIDIA_PROVIDERS:
        with redirect_stdout(sys.stderr):  # It prints its errors.
            onnxruntime.preload_dlls()  # NVIDIA's wheels are not on the library search path.
    return names[provider]


def create_session(content: bytes, provider: str, provider_options: dict[str, str] | None = None) -> Any:
    """Return an ONNX Runtime session of the serialized model `content`. It never falls back to another provider."""
    onnxruntime, name = import_onnxruntime(), resolve_provider(provider)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if provider in NVIDIA_PROVIDERS else usable_cores()
    options.log_severity_level = 3
    message = f"ONNX Runtime's '{provider}' provider failed to start. Check its driver and libraries."
    try:
        # The fallback would also print to standard output.
        session = onnxruntime.InferenceSession(content, options, [name], [provider_options or {}], enable_fallback=0)
    except RuntimeError as error:  # The provider's errors. Those of a model have classes of their own.
        raise UserError(f"{message} It reported: {' '.join(str(error).split())}") from error
    if name not in session.get_providers():
        raise UserError(message)
    return session

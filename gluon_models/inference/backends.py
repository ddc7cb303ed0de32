"""Back ends: each runs one (H, W, 3) BGR image through a model's graph. All may be called from several threads."""

import threading
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from gluon_models import zoo
from gluon_models.inference.batching import BatchingBackend, Outputs
from gluon_models.inference.compiled_cache import compile_cached
from gluon_models.runs import run_files
from gluon_models.runs.checksum import read_model_file
from gluon_models.runs.spec import METADATA_KEY, ModelSpec
from gluon_models.utils.cores import usable_cores
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike
from gluon_models.utils.image import size_of
from gluon_models.utils.runtimes import CUDA_INSTALL_HINT, create_session, import_openvino, resolve_provider

BACKENDS = ("openvino", "onnxruntime", "mxnet")

# OpenVINO's binding sets up its C++ statics on first use, and may let go of the interpreter lock meanwhile. A second
# thread then waits for the static with that lock in hand, for ever. The statics are the process's, and so is this.
_FIRST_USE = threading.Lock()
_MXNET = threading.Lock()  # Neither a hybridized block nor the synchronous engine is thread-safe.


class Backend(Protocol):
    spec: ModelSpec

    def __call__(self, image: np.ndarray) -> Outputs:
        """Return the graph's outputs, without their batch axis."""


def _name(source: Path | bytes) -> str:
    return str(source) if isinstance(source, Path) else "The exported model"


def _unreadable(source: Path | bytes) -> UserError:
    cause = "can't be read as an ONNX model; it may be damaged or cut short"
    return UserError(f"{_name(source)}: {cause}. Export it again.")


def _content(source: Path | bytes) -> bytes:
    return read_model_file(source) if isinstance(source, Path) else source


def _parse_onnx(source: Path | bytes) -> Any:
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ModuleNotFoundError as error:
        raise UserError(f"Prediction on a GPU needs the onnx package. {CUDA_INSTALL_HINT}") from error
    try:
        return onnx.load_model_from_string(_content(source))
    except DecodeError as error:
        raise _unreadable(source) from error


@cache
def _openvino_core() -> Any:
    """One for the process, so that no garbage collection unloads its plugins."""
    return import_openvino().Core()


class OpenVinoBackend:
    def __init__(self, source: Path | bytes, parallel: bool = False) -> None:
        """With `parallel`, each calling thread gets a core of its own, which gives the most images a second."""
        content, key = _content(source), ["framework", METADATA_KEY]
        with _FIRST_USE:
            self._core = _openvino_core()
            try:
                self._model = self._core.read_model(content)
            except RuntimeError as error:
                raise _unreadable(source) from error
            stored = self._model.get_rt_info(key).astype(str) if self._model.has_rt_info(key) else None
            self._names = [output.any_name for output in self._model.outputs]
        self.spec = ModelSpec.from_json(stored, source)
        self._config = {
            "INFERENCE_PRECISION_HINT": "f32",  # Left alone it may pick bf16, too coarse for pixel coordinates.
            "NUM_STREAMS": usable_cores() if parallel else 1,
            "ENABLE_CPU_PINNING": False,
        }
        # Compiling takes most of a command's time. Users' own models are never copied anywhere.
        is_shipped = isinstance(source, Path) and source.is_relative_to(zoo.PRETRAINED_FOLDER)
        self._cache_key = (self.spec, zlib.crc32(content)) if is_shipped else None
        self._compiled: dict[bool, tuple[Any, list[Any]]] = {}  # Each with a pool of its idle requests.

    def __call__(self, image: np.ndarray) -> Outputs:
        usual_size = size_of(image) == self.spec.input_size
        if usual_size not in self._compiled:
            with _FIRST_USE:
                if usual_size not in self._compiled:
                    compiled, idle = self._compile(usual_size), list[Any]()
                    outputs = self._infer(image, compiled, idle)
                    self._compiled[usual_size] = compiled, idle  # Only now may other threads run it.
                    return outputs
        return self._infer(image, *self._compiled[usual_size])

    def _compile(self, usual_size: bool) -> Any:
        """Return the model for its usual size, which runs faster, or for any."""
        model = self._model.clone()
        model.reshape([1, *(self.spec.input_size[::-1] if usual_size else (-1, -1)), 3])
        if self._cache_key:
            return compile_cached(self._core, model, self._config, (self._cache_key, usual_size))
        return self._core.compile_model(model, "CPU", self._config)

    def _infer(self, image: np.ndarray, compiled: Any, idle: list[Any]) -> Outputs:
        try:
            request = idle.pop()
        except IndexError:
            request = compiled.create_infer_request()
        pixels = request.get_input_tensor()
        pixels.shape = 1, *image.shape
        pixels.data[0] = image
        request.infer(share_outputs=True)
        results = {
            name: tensor.data[0].copy() for name, tensor in zip(self._names, request.output_tensors, strict=True)
        }
        idle.append(request)
        return results


class OnnxRuntimeBackend:
    def __init__(self, source: Path | bytes, provider: str = "cpu") -> None:
        resolve_provider(provider)
        content = _content(source)
        if provider == "tensorrt":  # It runs no unsigned int8 activations with zero points.
            model = _parse_onnx(source)
            from gluon_models.inference import gpu_graph

            gpu_graph.remove_quantization(model)
            gpu_graph.cast_input_first(model)
            content = model.SerializeToString()
        try:
            self._session = create_session(content, provider)
        except UserError:
            raise
        except Exception as error:  # Its errors share no base class.
            raise _unreadable(source) from error
        stored = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        self.spec = ModelSpec.from_json(stored, source)
        self._input = self._session.get_inputs()[0].name
        self._names = [output.name for output in self._session.get_outputs()]

    def __call__(self, image: np.ndarray) -> Outputs:
        outputs = self._session.run(None, {self._input: image[None]})
        return {name: output[0] for name, output in zip(self._names, outputs, strict=True)}


class MxnetBackend:
    def __init__(self, net: Any) -> None:
        from gluon_models.core.recipe import normalise
        from gluon_models.utils.mx import mx

        self.spec, self._net, self._revision = net.spec, net, net.revision
        pixels = mx.sym.var("pixels", dtype="float32")
        outputs = net.infer(mx.sym, pixels)
        self._names = list(outputs)
        block = mx.gluon.SymbolBlock(mx.sym.Group(list(outputs.values())), pixels, net.collect_params())
        block.hybridize(static_alloc=True)
        device = next(iter(net.collect_params().values())).list_ctx()[0]
        self._run: Callable[[np.ndarray], Any] = lambda x: block(mx.nd.array(normalise(x, net.spec), device))

    def __call__(self, image: np.ndarray) -> Outputs:
        if self._net.revision != self._revision:
            raise UserError(
                "reset_class or set_nms changed the network after this model was created. Call as_model(net) again."
            )
        with _MXNET:
            outputs = self._run(image[None])
            outputs = outputs if isinstance(outputs, list) else [outputs]
            return {name: output.asnumpy()[0] for name, output in zip(self._names, outputs, strict=True)}


def open_gpu_backend(source: Path | bytes, provider: str = "cuda") -> BatchingBackend:
    """Open an ONNX model for batched inference. The "cpu" `provider` runs the same graph without a GPU."""
    resolve_provider(provider)
    model = _parse_onnx(source)
    from gluon_models.inference.gpu_runner import GpuRunner

    spec = ModelSpec.from_json({entry.key: entry.value for entry in model.metadata_props}.get(METADATA_KEY), source)
    return BatchingBackend(GpuRunner(model, spec, provider))


def run_batch(backend: Backend, images: Sequence[np.ndarray], min_score: float) -> list[Outputs]:
    """Return each image's outputs. A detector's may omit the cells that have no score from `min_score` up."""
    if isinstance(backend, BatchingBackend):
        return backend.run_batch(images, min_score)
    return [backend(image) for image in images]


def open_backend(model: PathLike, backend: str = "openvino", parallel: bool = False) -> Backend:
    """Open a run folder, an ONNX file or a pretrained name. `onnxruntime:cuda` names a provider."""
    name, _, provider = backend.lower().partition(":")
    if name not in BACKENDS or (provider and name != "onnxruntime"):
        raise UserError(f"There is no back end '{backend}'. Choose from {', '.join(BACKENDS)} or onnxruntime:cuda.")
    if name == "mxnet":
        with _MXNET:
            return MxnetBackend(zoo.load_net(model))
    path = zoo.locate(model)
    if path.is_dir():
        path /= run_files.ONNX
        if not path.exists():
            raise UserError(f"{path}: missing. Write it with: gluon-models export {path.parent} --out {path}")
    if provider == "cuda":
        return open_gpu_backend(path)
    return OpenVinoBackend(path, parallel) if name == "openvino" else OnnxRuntimeBackend(path, provider or "cpu")

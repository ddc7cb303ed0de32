"""The GPU back end's graph rewrites and batching, on ONNX Runtime's CPU provider."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from helpers import noise, portrait

import gluon_models as gm
from gluon_models.export.graph import to_onnx
from gluon_models.export.int8 import quantise
from gluon_models.inference import backends, batching, gpu_graph, gpu_runner
from gluon_models.inference.backends import OnnxRuntimeBackend, open_gpu_backend
from gluon_models.inference.batching import BatchingBackend
from gluon_models.inference.cuda_check import check_cuda_prediction
from gluon_models.pipelines.plates.synthetic import PlateGenerator
from gluon_models.utils import runtimes
from gluon_models.utils.image import resize
from gluon_models.zoo import PRETRAINED_FOLDER

FINDER = PRETRAINED_FOLDER / "plate_finder/model.onnx"


@pytest.fixture
def session_graphs(monkeypatch):
    """Make `onnxruntime:cuda` use the CPU provider, and return the list of the graphs of its sessions."""
    graphs = []

    def create_session(content, provider, options):
        graphs.append(onnx.load_model_from_string(content).graph)
        return runtimes.create_session(content, "cpu")

    monkeypatch.setattr(gpu_runner, "MAX_BATCH_SIZE", 8)
    monkeypatch.setattr(backends, "resolve_provider", lambda provider: "CPUExecutionProvider")
    monkeypatch.setattr(gpu_runner, "create_session", create_session)
    return graphs


def create_images(size, count):
    return [np.roll(resize(portrait(), size), 5 * index, axis=1) for index in range(count)]


@pytest.mark.parametrize("arch", ["centernet_lite", "crnn_medium", "lanenet"])
def test_batched_fp32_outputs_equal_those_of_single_images(arch):
    is_detector = arch.startswith("centernet")
    net = gm.get_model(arch, ["a", "b"] if is_detector else None, None if arch.startswith("crnn") else "64x32")
    content, images = to_onnx(net).SerializeToString(), create_images(net.spec.input_size, 9)
    reference = OnnxRuntimeBackend(content)
    for image, outputs in zip(images, open_gpu_backend(content, "cpu").run_batch(images), strict=True):
        expected = reference(image)
        assert list(outputs) == list(expected)
        for name in expected:
            np.testing.assert_allclose(outputs[name], expected[name], rtol=1e-3, atol=1e-4)


def test_int8_runs_in_float16_with_float32_heads_and_no_uint8_padding(session_graphs):
    net = gm.get_model("centernet_lite", ["a", "b"], "64x64")
    image, fp32_model = resize(portrait(), (64, 64)), to_onnx(net)
    outputs = open_gpu_backend(quantise(fp32_model, [image]).SerializeToString())(image)
    expected = OnnxRuntimeBackend(fp32_model.SerializeToString())(image)
    np.testing.assert_allclose(outputs["boxes"], expected["boxes"], atol=0.5)
    (graph,) = session_graphs
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    kernel_types = [types[node.input[1]] for node in graph.node if node.op_type == "Conv"]
    assert (kernel_types[0], kernel_types[-1]) == (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT)
    assert not {onnx.TensorProto.INT8, onnx.TensorProto.UINT8} & set(types.values())


def test_ranges_beyond_float16_run_in_float32(session_graphs, monkeypatch):
    monkeypatch.setattr(gpu_graph, "MAX_FLOAT16_MAGNITUDE", 1)
    open_gpu_backend(FINDER)
    assert all(tensor.data_type != onnx.TensorProto.FLOAT16 for tensor in session_graphs[0].initializer)


def test_only_cells_from_min_score_up_are_returned():
    backend, images = open_gpu_backend(FINDER, "cpu"), create_images((128, 128), 9)
    dense_outputs = backend.run_batch(images)
    min_score = np.median([outputs["scores"].max() for outputs in dense_outputs])
    filtered_outputs = backend.run_batch(images, min_score)
    for dense, filtered in zip(dense_outputs, filtered_outputs, strict=True):
        is_kept = dense["scores"].max(0) >= min_score
        for name in ("scores", "boxes", "corners"):
            np.testing.assert_array_equal(filtered[name], dense[name][:, is_kept])
    assert sum(outputs["scores"].size > 0 for outputs in filtered_outputs) == 5
    assert backend.run_batch(images[:1], 2)[0]["boxes"].shape == (4, 0)


def test_images_of_many_sizes_share_a_few_static_shapes(session_graphs):
    backend = open_gpu_backend(FINDER)
    for side in range(32, 257, 32):
        backend(noise((side, 160)))
    shapes = [[axis.dim_value for axis in graph.input[-1].type.tensor_type.shape.dim] for graph in session_graphs]
    assert shapes == [[1, 192, 192, 3], [1, 192, 128, 3], [1, 192, 256, 3]]


def test_lists_give_the_results_of_single_images_in_order(session_graphs, pill_run, pills):
    paths = sorted((pills / "test").rglob("*.jpg"))
    model, cpu_model = gm.load(pill_run.path, "onnxruntime:cuda"), gm.load(pill_run.path)
    results = model.predict(paths * 3)
    assert len(results) == 48 and model.thread_count >= 32 and not cpu_model.is_batched
    for path, actual in zip(paths * 3, results, strict=True):
        expected = model.predict(path)
        assert len(actual) and actual.labels == expected.labels
        np.testing.assert_allclose(actual.boxes, expected.boxes, atol=0.1)
    assert sum(map(len, results[:16])) == pytest.approx(sum(map(len, cpu_model.predict(paths))), rel=0.05)


def test_the_bundled_reader_reads_in_float16_and_passes_the_doctors_check(session_graphs):
    crops, texts = zip(*(PlateGenerator().crop(np.random.default_rng(seed)) for seed in range(1, 4)), strict=True)
    actual, expected = (gm.load("plate_reader", name).predict(crops) for name in ("onnxruntime:cuda", "openvino"))
    assert [line.text for line in actual] == [line.text for line in expected]
    assert actual[0].text == texts[0]
    assert gm.load("plate", "onnxruntime:cuda").is_batched
    check_cuda_prediction()


def test_concurrent_calls_share_batches_and_get_their_own_results_and_errors(monkeypatch):
    monkeypatch.setattr(batching, "MAX_CONCURRENT_BATCHES", 1)
    batches, release = [], threading.Event()

    def run(images, min_scores):
        batches.append([len(image) for image in images])
        assert release.wait(60)
        if len(images[0]) == 3:
            raise ValueError("out of memory")
        return [{"value": image[0]} for image in images]

    runner = SimpleNamespace(spec=None, pad_image=lambda image: image, get_batch_size=lambda shape: 4, run=run)
    backend = BatchingBackend(runner)
    with ThreadPoolExecutor(13) as pool:
        futures = [pool.submit(backend, np.full(1 + index % 3, index)) for index in range(13)]
        deadline = time.monotonic() + 60
        while sum(map(len, batches)) + len(backend._pending) < 13 and time.monotonic() < deadline:
            time.sleep(0.01)
        release.set()
    for index, future in enumerate(futures):
        if index % 3 == 2:
            assert str(future.exception()) == "out of memory"
        else:
            assert future.result()["value"] == index
    assert all(len(set(batch)) == 1 for batch in batches)
    assert max(map(len, batches)) == 4


def test_a_provider_failure_is_an_error_and_prints_nothing_to_stdout(monkeypatch, capsys):
    onnxruntime = runtimes.import_onnxruntime()
    create_inference_session = onnxruntime.InferenceSession._create_inference_session

    def fail_on_tensorrt(session, providers, *arguments):
        if "TensorrtExecutionProvider" in providers:
            raise RuntimeError("libnvinfer.so.10: not found")
        create_inference_session(session, providers, *arguments)

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["TensorrtExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load libcublas"))
    monkeypatch.setattr(onnxruntime.InferenceSession, "_create_inference_session", fail_on_tensorrt)
    monkeypatch.setattr(runtimes, "resolve_provider", runtimes.resolve_provider.__wrapped__)
    monkeypatch.setattr(backends, "resolve_provider", runtimes.resolve_provider)
    with pytest.raises(gm.UserError, match=r"'tensorrt' provider failed to start.*libnvinfer"):
        gm.load("plate_reader", "onnxruntime:tensorrt")
    output, errors = capsys.readouterr()
    assert not output
    assert "libcublas" in errors

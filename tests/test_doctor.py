import subprocess

import pytest

from gluon_models import doctor
from gluon_models.utils.platforms import get_mxnet_install_hint


def test_the_training_trial_passes_under_the_engine_of_the_gpu_build(monkeypatch):
    monkeypatch.setenv("MXNET_ENGINE_TYPE", "ThreadedEnginePerDevice")
    assert doctor._run_training_trial("cpu:0,cpu:1") is None


@pytest.fixture
def failing_trials(monkeypatch):
    """Make the trials of GPU 1 and of the CUDA provider abort, and all others pass."""

    def run_trial(command, **_):
        is_failure = command[-1] in ("1", "gluon_models.inference.cuda_check")
        return subprocess.CompletedProcess(command, -6 if is_failure else 0, "", "...\nNVRTC failed\n")

    monkeypatch.setattr(subprocess, "run", run_trial)


def test_each_gpu_is_reported_with_its_executor_and_its_trial(monkeypatch, failing_trials):
    monkeypatch.setattr("gluon_models.engine.devices.count_gpus", lambda: 4)
    monkeypatch.setattr("gluon_models.engine.devices.get_mxnet_gpu_error", {3: "no kernel"}.get)
    monkeypatch.setattr("gluon_models.engine.devices.get_torch_gpu_error", lambda index: None)
    findings = doctor._describe_training()
    outcomes = findings["training"].split("; ")
    failure = outcomes.pop(2)
    assert outcomes == ["on the CPU", "on GPU 0", "on GPU 2", "on GPU 3", "on GPUs 0,2 together"]
    assert failure.startswith("not on GPU 1") and "NVRTC failed" in failure
    assert findings["gpu executors"].endswith("GPU 2 trains through MXNet; GPU 3 trains through PyTorch")


def test_a_failing_cuda_provider_and_conflicting_builds_are_reported(monkeypatch, failing_trials):
    monkeypatch.setattr(doctor, "_get_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(doctor, "_version", lambda name: "1" if name.startswith("onnxruntime") else None)
    monkeypatch.setattr(doctor, "_describe_training", dict)
    findings = doctor.diagnose()
    assert findings["cuda prediction"].startswith("not possible") and "NVRTC failed" in findings["cuda prediction"]
    assert findings["problem"].startswith("onnxruntime and onnxruntime-gpu overwrite each other")


@pytest.mark.parametrize(
    ("system", "machine", "expected"),
    [
        ("Windows", "AMD64", "WSL 2"),
        ("Darwin", "arm64", "on Linux"),
        ("Darwin", "x86_64", "pip install"),
        ("Linux", "aarch64", "pip install"),
    ],
)
def test_installing_mxnet_is_suggested_only_where_it_has_a_wheel(monkeypatch, system, machine, expected):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    hint = get_mxnet_install_hint()
    assert expected in hint
    assert ("pip install" in hint) == (expected == "pip install")

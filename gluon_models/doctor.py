"""What this machine and this installation can do."""

import os
import platform
import subprocess
import sys
from importlib import metadata

from gluon_models.utils.cores import usable_cores
from gluon_models.utils.errors import UserError
from gluon_models.utils.runtimes import CUDA_INSTALL_HINT, import_onnxruntime, import_openvino

TRIAL_SECONDS = 300
_PACKAGES = ("gluon-models", "numpy", "opencv-python", "openvino", "onnx", "torch")
_ONNXRUNTIME_BUILDS = ("onnxruntime", "onnxruntime-gpu")
_MXNET_BUILDS = ("mxnet", "mxnet-cu102", "mxnet-cu110", "mxnet-cu112", "mxnet-cu117")


def diagnose() -> dict[str, str]:
    packages = _PACKAGES + _ONNXRUNTIME_BUILDS + _MXNET_BUILDS
    versions = {name: version for name in packages if (version := _version(name))}
    core, providers = import_openvino().Core(), _get_providers()
    findings = {
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "packages": ", ".join(f"{name} {version}" for name, version in versions.items()),
        "cpu": core.get_property("CPU", "FULL_DEVICE_NAME").strip(),
        "threads": f"{usable_cores()} cores; training uses {os.environ.get('OMP_NUM_THREADS', 'them all')}",
        "int8": _int8_support(core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")),
        "onnxruntime providers": ", ".join(providers) or "none, as it is not installed",
        "gpus": _nvidia_cards(),
        "cuda prediction": _describe_cuda_prediction(providers),
        **_describe_training(),
    }
    installed_builds = ([name for name in names if name in versions] for names in (_MXNET_BUILDS, _ONNXRUNTIME_BUILDS))
    if conflicts := [" and ".join(builds) for builds in installed_builds if len(builds) > 1]:
        findings["problem"] = " ".join(
            f"{conflict} overwrite each other. Uninstall both, then install one." for conflict in conflicts
        )
    return findings


def _get_providers() -> list[str]:
    try:
        return import_onnxruntime().get_available_providers()
    except UserError:
        return []


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _int8_support(capabilities: list[str]) -> str:
    import cv2

    if "INT8" not in capabilities:
        return "not supported by this CPU; export with --precision fp32"
    has_vnni = cv2.checkHardwareSupport(20)  # CV_CPU_AVX_512VNNI, which the Python module doesn't name.
    return "supported, with AVX-512 VNNI" if has_vnni else "supported, without AVX-512 VNNI"


def _nvidia_cards() -> str:
    command = ["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader"]
    try:
        cards = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return "none that nvidia-smi reports"
    return "; ".join(f"{index}: {card} (compute capability)" for index, card in enumerate(cards))


def _describe_cuda_prediction(providers: list[str]) -> str:
    if "CUDAExecutionProvider" not in providers:
        return f"not installed. {CUDA_INSTALL_HINT}"
    error = _run_trial("gluon_models.inference.cuda_check")
    return f"not possible, as {error}" if error else "works, with --backend onnxruntime:cuda"


def _describe_training() -> dict[str, str]:
    try:
        from gluon_models.engine import devices
    except (UserError, OSError, AttributeError) as error:  # No MXNet, no CUDA libraries, or NumPy 2.
        return {"training": f"not possible: {error}"}
    indices = range(devices.count_gpus())
    errors = {"the CPU": _run_training_trial("cpu")} | {f"GPU {i}": _run_training_trial(str(i)) for i in indices}
    # The PyTorch executor takes one GPU for each process.
    mxnet_indices = [str(i) for i in indices if not errors[f"GPU {i}"] and not devices.get_mxnet_gpu_error(i)]
    if len(mxnet_indices) > 1:
        errors[f"GPUs {','.join(mxnet_indices)} together"] = _run_training_trial(",".join(mxnet_indices))
    executors = "; ".join(devices.describe_gpus())
    executors = executors or f"none, as {devices.get_mxnet_gpu_error(0)}, and {devices.get_torch_gpu_error(0)}"
    outcomes = (f"not on {device}, as {error}" if error else f"on {device}" for device, error in errors.items())
    return {"gpu executors": executors, "training": "; ".join(outcomes)}


def _run_training_trial(devices: str) -> str | None:
    return _run_trial("gluon_models.engine.trial", devices)


def _run_trial(module: str, *arguments: str) -> str | None:
    """Run `module` in a process of its own, as a GPU library may abort or hang. Return its error, or None."""
    command = [sys.executable, "-m", module, *arguments]
    try:
        trial = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=TRIAL_SECONDS)
    except subprocess.TimeoutExpired:
        return f"a trial had not ended after {TRIAL_SECONDS} seconds"
    if not trial.returncode:
        return None
    last_line = trial.stderr.strip().rpartition("\n")[2] or "no message"
    return f"a trial ended with status {trial.returncode} ({last_line})"

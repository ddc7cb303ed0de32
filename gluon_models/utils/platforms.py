"""What to tell a user whose installation lacks MXNet. That depends on whether MXNet has a wheel for the platform."""

import platform


def get_mxnet_install_hint() -> str:
    system = platform.system()
    if system == "Windows":
        return (
            "MXNet 1.9.1 has no wheel for Windows. Prediction, scoring, watching and serving work without it. "
            "To train or export, install the project under WSL 2."
        )
    if system == "Darwin" and platform.machine() == "arm64":
        return (
            "MXNet 1.9.1 has no wheel for Apple silicon. Prediction, scoring, watching and serving work without it. "
            "Train or export on Linux, and copy the run directory here."
        )
    return 'Install the project with its "cpu" extra (pip install ".[cpu]") or its "gpu" extra, on Python 3.10 to 3.12.'

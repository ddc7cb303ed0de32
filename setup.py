import re
from pathlib import Path

from setuptools import find_packages, setup

PACKAGE = Path(__file__).with_name("gluon_models")
(VERSION,) = re.findall(r'__version__ = "(.+)"', (PACKAGE / "__init__.py").read_text(encoding="utf-8"))

# MXNet 1.9.1 needs NumPy 1 and distutils (from setuptools); opencv-python 4.12 needs NumPy 2.
TRAINING = [
    "numpy<2",
    "opencv-python<4.12",
    "setuptools",
    "huggingface_hub>=0.24",
    "onnx>=1.16",
    "safetensors>=0.4",
    "tensorboardX>=2.6",
    "threadpoolctl>=3.1",
]
# The two builds overwrite each other, so neither is an unconditional requirement.
ONNX_RUNTIME = ["onnxruntime>=1.23"]
ONNX_RUNTIME_CUDA = ["onnxruntime-gpu[cuda,cudnn]>=1.23", "onnx>=1.16"]

setup(
    name="gluon-models",
    version=VERSION,
    description="The MXNet Gluon model zoo for industrial and traffic vision",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["gluon_models*"]),
    package_data={"gluon_models": ["py.typed", "**/*.pyi", "server/*.html", "utils/font/*", "pretrained/*/*"]},
    install_requires=[
        "numpy>=1.24",
        "opencv-python>=4.11",  # 4.8 decodes a truncated JPEG without complaint.
        "pillow>=11.3",
        "pillow-heif>=1.0",
        "av>=17,<19",  # Earlier releases decode BT.709 with the wrong matrix.
        "openvino>=2025.0",
        "filelock>=3.12",
        "lazy-loader>=0.4",
        "lxml>=5",
        "msgspec>=0.19",
        "faster-coco-eval>=1.6",
        "matplotlib>=3.7",
        "platformdirs>=3.2",
        "pyyaml>=6",
        "python-stdnum>=1.19",
        "rapidfuzz>=3",
        "scipy>=1.10",
        "tqdm>=4.66",
        "fastapi>=0.115",
        "uvicorn>=0.30",
        "uvloop>=0.19; sys_platform != 'win32'",
        "python-multipart>=0.0.18",
        "prometheus-client>=0.20",
    ],
    extras_require={
        "cpu": ["mxnet==1.9.1", *TRAINING, *ONNX_RUNTIME],
        "gpu": ["mxnet-cu112==1.9.1", *TRAINING, *ONNX_RUNTIME],
        "torch": ["mxnet==1.9.1", "torch>=2.6", *TRAINING, *ONNX_RUNTIME_CUDA],
        "onnxruntime": ONNX_RUNTIME,
        "cuda": ONNX_RUNTIME_CUDA,
        "docs": ["mkdocs>=1.6,<2", "mkdocs-material>=9.7", "mkdocstrings-python>=2"],
        "dev": [
            "pytest",
            "ruff",
            "mypy",
            "import-linter>=2.5",
            "gluoncv==0.10.5.*",
            "playwright",
            "pycocotools",
            "types-PyYAML",
        ],
    },
    entry_points={"console_scripts": ["gluon-models = gluon_models.cli.main:main"]},
)

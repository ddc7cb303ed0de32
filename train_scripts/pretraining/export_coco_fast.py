"""Bundle the weights of pretrain_centernet.py as `coco_fast`, with an int8 export.

    python train_scripts/pretraining/export_coco_fast.py COCO_TRAIN runs/coco_fast

The quantization is calibrated on training photos, at their own aspect ratio.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from coco_photos import load_photos

from gluon_models import zoo
from gluon_models.export.graph import to_onnx, with_spec
from gluon_models.export.int8 import quantise
from gluon_models.runs import run_files
from gluon_models.runs.checkpoint import Checkpoint
from gluon_models.utils.files import write_atomically
from gluon_models.utils.image import letterbox, resize

CALIBRATION_PHOTO_COUNT = 128
THRESHOLD, NMS_IOU = 0.4, 0.6


def export_model(coco_train: Path, run_directory: Path, output_directory: Path) -> None:
    net = zoo.load_net(run_directory).rebuilt(threshold=THRESHOLD, nms_iou=NMS_IOU)
    photos, input_size = load_photos(coco_train, max_count=CALIBRATION_PHOTO_COUNT), net.spec.input_size
    photo_sizes = (photos.shapes * max(input_size)).round().astype(int).tolist()
    images = [
        letterbox(resize(image, tuple(size)), input_size)[0]
        for image, size in zip(photos.images, photo_sizes, strict=True)
    ]
    model = with_spec(quantise(to_onnx(net), images), replace(net.spec, precision="int8"))
    output_directory.mkdir(parents=True, exist_ok=True)
    Checkpoint(net.spec, net.get_weights()).save(output_directory / run_files.WEIGHTS)
    write_atomically(output_directory / run_files.ONNX, model.SerializeToString())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("coco_train", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, default=zoo.PRETRAINED_FOLDER / "coco_fast")
    arguments = parser.parse_args()
    export_model(arguments.coco_train, arguments.run, arguments.out)

"""`coco`: its accuracy, how it compares with the reference implementation, and what a pupil learns from it.

    python benchmarks/coco.py accuracy [PHOTOS]
    python benchmarks/coco.py parity PEER_PYTHON
    python benchmarks/coco.py speed PEER_PYTHON
    python benchmarks/coco.py teach FOLDER
    python benchmarks/coco.py pupil FOLDER

PEER_PYTHON is the interpreter of an environment with torch, timm and transformers. `pupil` times what `teach` made.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from common import DATA, row, side_by_side

import gluon_models as gm
from gluon_models.cli.main import main
from gluon_models.core.metrics import DetectionEvaluator
from gluon_models.data.detection.reading import BoxSample, read_detection_set
from gluon_models.nets.backbones.hub import PINS
from gluon_models.nets.detr_coco import CLASSES, HUB_NAME, SPEC
from gluon_models.tasks.detection.detector import unpadded_size
from gluon_models.tasks.detection.scoring import SCORING_THRESHOLD
from gluon_models.utils.image import read_image, resize, size_of, write_image
from gluon_models.video.codec import VideoWriter

FULL_SIZE = DATA / "formats/coco"
TAUGHT = "car,truck"


def reference(python: str, photos: Sequence[Path]) -> list[dict]:
    command = [python, Path(__file__).with_name("detr_peer.py"), HUB_NAME, PINS[HUB_NAME].revision, *photos]
    return list(map(json.loads, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()))


def in_fp32(folder: str):
    return gm.load(gm.export_run("coco", Path(folder, "fp32.onnx"), "fp32"))


def scores(results: Sequence[gm.Detections], samples: Sequence[BoxSample]) -> list[float]:
    evaluator = DetectionEvaluator()
    for found, sample in zip(results, samples, strict=False):
        evaluator.add(found, sample.objects)
    summary = evaluator.summarise()
    return [summary["mAP"], summary["mAP50"]]


def accuracy(photos: str = "100") -> None:
    """int8 meets every photo, and the slower fp32 only the first `photos`."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("val", "val.json"):  # Without the 7,000 training photos.
            Path(folder, name).symlink_to((DATA / "objects" / name).resolve())
        sets = {"full size": read_detection_set(FULL_SIZE).samples, "shrunk": read_detection_set(folder).samples}
        row(["Photos", "Count", "Precision", "mAP", "mAP50"])
        for model, most in ((gm.load("coco"), None), (in_fp32(folder), int(photos))):
            for name, samples in sets.items():
                results = [model.predict(sample.read(), SCORING_THRESHOLD) for sample in samples[:most]]
                for count in sorted({len(results), min(len(results), int(photos))}):
                    row([name, count, model.spec.precision, *scores(results[:count], samples)])


def parity(python: str) -> None:
    """Both get the same pixels, as DETR's scores move by hundredths with the way that a photo is enlarged."""
    samples = read_detection_set(FULL_SIZE).samples
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.png") for index in range(len(samples))]
        for file, sample in zip(files, samples, strict=True):
            write_image(file, resize(sample.read(), unpadded_size(sample.size, SPEC.input_size)))
        model, results, differences = in_fp32(folder), [], []
        for file, sample, theirs in zip(files, samples, reference(python, files), strict=True):
            image, boxes = read_image(file), np.array(theirs["boxes"])
            ours, class_ids = model.backend(image), np.array([CLASSES.index(label) for label in theirs["labels"]])
            our_scores = ours["scores"][class_ids, np.arange(len(class_ids))]
            differences.append([abs(our_scores - theirs["scores"]).max(), abs(ours["boxes"].T - boxes).max()])
            boxes *= np.tile(np.divide(sample.size, size_of(image)), 2)
            found = gm.Detections(boxes, np.array(theirs["scores"]), class_ids, CLASSES)
            results.append(gm.Detections.joined([found]))
    row(["Largest difference in a score", "In a box's edge, in input pixels", "The reference's mAP", "mAP50"])
    row([*np.max(differences, 0).tolist(), *scores(results, samples)])


def speed(python: str) -> None:
    """From a decoded photo to its boxes. Each photo is timed once, after one has warmed the model up."""
    photos = sorted((FULL_SIZE / "val2017").iterdir())
    images = list(map(read_image, photos))
    times = {"transformers": [result["seconds"] for result in reference(python, photos)]}
    with tempfile.TemporaryDirectory() as folder:
        for model in (gm.load("coco"), in_fp32(folder)):
            model.predict(images[-1])
            for image in images:
                started = time.perf_counter()
                model.predict(image)
                times.setdefault(model.spec.precision, []).append(time.perf_counter() - started)
    row(["", "Median ms", "Times the reference's speed"])
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    for name, median in medians.items():
        row([name, 1000 * median, medians["transformers"] / median])


def run(*words: object) -> None:
    if status := main(list(map(str, words))):
        sys.exit(status)


def teach(folder: str) -> None:
    """Run the manual's three commands on a video of `trucks/train`, and score on the other visits of `trucks/test`."""
    video, frames, pupil, test = (Path(folder, name) for name in ("yard.mp4", "frames", "pupil", "test"))
    images = [read_image(path) for path in sorted(DATA.glob("trucks/train/**/*.jpg"), key=lambda path: path.name)]
    with closing(VideoWriter(video, size_of(images[0]))) as writer:
        for seconds, image in enumerate(images):
            writer.write(image, seconds)
    run("frames", video, "--out", frames)
    run("predict", "coco", frames, "--classes", TAUGHT, "--save-labels", frames)
    run("train", "centernet", frames, "--out", pupil, "--minutes", 2)

    test.mkdir()
    for path in DATA.glob("trucks/test/**/*.jpg"):
        (test / path.name).write_bytes(path.read_bytes())
    run("predict", "coco", test, "--classes", TAUGHT, "--save-labels", test)
    run("eval", pupil, test, "--split", "all")


def pupil(folder: str) -> None:
    image = read_image(min(Path(folder, "test").glob("*.jpg")))
    teacher, taught = gm.load("coco"), gm.load(Path(folder, "pupil"))
    times = side_by_side({"teacher": lambda: teacher.predict(image), "pupil": lambda: taught.predict(image)}, 0.6)
    row(["Teacher, ms", "Pupil, ms", "Times faster", "Pupil"])
    row([*times.values(), times["teacher"] / times["pupil"], taught.spec])


if __name__ == "__main__":
    steps = {step.__name__: step for step in (accuracy, parity, speed, teach, pupil)}
    steps[sys.argv[1]](*sys.argv[2:])

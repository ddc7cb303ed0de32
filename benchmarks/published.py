"""Train the published detectors as their users do, and score them on real test data.

python benchmarks/published.py ctu containers general_ssd ssd
"""

import argparse
import subprocess
import sys
from bisect import bisect
from pathlib import Path

from common import DATA
from gate import play_visits

import gluon_models as gm
from gluon_models.nets.detr_coco import CLASSES
from gluon_models.pipelines.containers.synthetic.export import write_containers
from gluon_models.utils.files import walk
from gluon_models.utils.image import is_image

SCRIPTS = Path(__file__).parent.parent / "train_scripts"
CTU = {
    "centernet": (gm.Ctu_CenterNet, "resnet18"),
    "yolo": (gm.Ctu_YoloV3, "tiny"),
    "yolo_resnet": (gm.Ctu_YoloV3, "resnet18"),
    "ssd": (gm.Ctu_SSD, "darknet19"),
    "ssd_resnet": (gm.Ctu_SSD, "resnet18"),
}
# COCO's own 12 groups, by the first class of each. Heads for all 80 would cost more than the rest of the network.
GROUPS = {
    "person": "person", "bicycle": "vehicle", "traffic light": "outdoor", "bird": "animal", "backpack": "accessory",
    "frisbee": "sports", "bottle": "kitchen", "banana": "food", "chair": "furniture", "tv": "electronic",
    "microwave": "appliance", "book": "indoor",
}  # fmt: skip


def script(name: str, *arguments: object) -> None:
    subprocess.run([sys.executable, SCRIPTS / f"train_{name}.py", *map(str, arguments)], check=True)


def show(name: str, model: object, data: Path) -> None:
    scores = gm.evaluate(model, data)
    print(name, {key: round(value, 3) for key, value in scores.items() if isinstance(value, float | int)}, flush=True)


def ctu(arguments: argparse.Namespace) -> None:
    photos = [path for path in walk(DATA / "raccoon/test") if is_image(path)]
    for name in arguments.classes:
        kind, backbone = CTU[name]
        model = kind(USEGPU="", image_size=256)
        model.InitModel(DATA / "raccoon", batch_size=4, backbone=backbone)
        model.train(TrainNum=12, learning_rate=0.001, ModelPath=arguments.runs / f"ctu_{name}", optim=0)
        show(name, model.model, DATA / "raccoon")
        found = sum(bool(model.predict(model.read_image(photo), 0.5)["bbox"]) for photo in photos)
        print(f"{name}: a box at confidence 0.5 in {found} of {len(photos)} photos", flush=True)


def containers(arguments: argparse.Namespace) -> None:
    data, out = arguments.runs / "generated_containers", arguments.runs / "container_yolo"
    if not data.exists():  # All but one example in 200 are then drawn afresh.
        write_containers(data / "train", 20, seed=0, size=(640, 480))
        write_containers(data / "val", 80, seed=1, size=(640, 480))
    pairing = "--arch", "yolov3_tiny+yolov3_darknet53"
    script("container", data, *pairing, "--out", out, "--set", "generated=0.995", "--resume")
    show("containers", gm.load(out), DATA / "containers")


def general_ssd(arguments: argparse.Namespace) -> None:
    starts = [CLASSES.index(first) for first in GROUPS]
    groups = list(GROUPS.values())
    renamed = {name: groups[bisect(starts, index) - 1] for index, name in enumerate(CLASSES)}
    options = {"size": 192, "slim": 4, "batch_size": 32, "learning_rate": 0.006, "augment": {"mirror": True}}
    out, minutes = arguments.runs / "ssd_objects", arguments.general_minutes
    print(gm.train("ssd_darknet19", DATA / "objects", out, minutes=minutes, rename=renamed, **options))


def ssd(arguments: argparse.Namespace) -> None:
    options = "--minutes", arguments.minutes, "--size", 300, "--set", f"slim={arguments.slim}"
    for name, start in (("staged", ("--init", arguments.runs / "ssd_objects")), ("scratch", ())):
        out = arguments.runs / f"ssd_{name}_{arguments.slim}"
        script("ssd", DATA / "trucks", "--out", out, *options, *start)
        show(name, gm.load(out), DATA / "trucks")
        play_visits(out)


if __name__ == "__main__":
    methods = {method.__name__: method for method in (ctu, containers, general_ssd, ssd)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="+", choices=methods)
    parser.add_argument("--classes", nargs="+", choices=CTU, default=list(CTU), help="the Ctu classes to try")
    parser.add_argument("--general-minutes", type=float, default=22, help="for the SSD on `objects`")
    parser.add_argument("--minutes", type=float, default=3, help="for each SSD on `trucks`")
    parser.add_argument("--slim", type=int, default=4, help="what the SSD's channel counts are divided by")
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    parsed = parser.parse_args()
    for method in parsed.methods:
        methods[method](parsed)

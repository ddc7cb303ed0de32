"""Train a CenterNet."""

from gluon_models.cli.main import train_script

ARCHITECTURES = [
    "centernet",
    "centernet_lite",
    "centernet_mobilenetv2",
    "centernet_resnet18",
    "centernet_resnet34",
    "centernet_resnet50",
    "centernet_dla34",
]

if __name__ == "__main__":
    train_script(__doc__, ARCHITECTURES)

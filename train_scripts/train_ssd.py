"""Train an SSD. Its prior scales are fitted to the boxes, unless --set scales=[0.2,0.9] gives them."""

from gluon_models.cli.main import train_script

ARCHITECTURES = ["ssd_darknet19", "ssd_resnet18"]  # The first is the default.

if __name__ == "__main__":
    train_script(__doc__, ARCHITECTURES)

"""Train a LaneNet."""

from gluon_models.cli.main import train_script

ARCHITECTURES = ["lanenet", "lanenet_enet"]  # The first is the default.

if __name__ == "__main__":
    train_script(__doc__, ARCHITECTURES)

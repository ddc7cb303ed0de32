"""Train the plate finder on CCPD-named photos, mixed with generated plates and scenes."""

from gluon_models.cli.main import train_script

ARCHITECTURES = ["plate_finder"]

if __name__ == "__main__":
    train_script(__doc__, ARCHITECTURES)

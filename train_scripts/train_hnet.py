"""Train H-Net on a lane set, to pass to a lane model as --hnet."""

from gluon_models.cli.main import train_script

ARCHITECTURES = ["hnet"]

if __name__ == "__main__":
    train_script(__doc__, ARCHITECTURES)

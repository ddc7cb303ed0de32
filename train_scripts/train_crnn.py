"""Train a reader of plates, or with --alphabet of any one line of text."""

from gluon_models.cli.main import train_script

ARCHITECTURES = ["crnn", "crnn_small", "crnn_medium", "crnn_big", "crnn_lstm"]

if __name__ == "__main__":
    train_script(__doc__, ARCHITECTURES)

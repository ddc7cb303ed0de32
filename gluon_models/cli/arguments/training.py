"""The options of `train` and of the training scripts."""

import argparse
import json
from typing import Any

from gluon_models.cli.arguments.shared import Add, Command, Pairs, reading_options


def _setting(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def training_options(add: Add) -> None:
    add("data", help="the labelled images")
    add("--out", required=True, metavar="RUN", help="the folder for the model")
    add("--epochs", type=int, help="passes over the data; without this or --minutes, the model picks a length")
    add("--minutes", type=float, help="fit the schedule and its validations into this time")
    add("--size", help="the input: width x height as 640x480, or its longer side")
    add("--batch-size", type=int, help="examples in each step, on all devices together")
    add("--val", metavar="DATA", help="validate on this set")
    add("--devices", help="cpu, GPUs as 0,1, or cpu:0,cpu:1; by default the GPUs present, else the CPU")
    add("--executor", help="auto (default), mxnet or torch: whose operators run the network in training")
    add("--seed", type=int, help="of the first weights, the order and the augmentation; by default 0")
    add("--init", metavar="RUN", help="start from a trained model")
    add("--recipe", help="paper: the published method's own settings, under any that you give")
    add("--resume", action="store_true", help="continue the unfinished run in --out")
    add("--learning-rate", type=float, help="at its peak; by default the model's own")
    add("--optimizer", help="sgd, adam, adamw, adagrad or muon")
    add("--schedule", help="linear, cosine, poly or step")
    add("--freeze-epochs", type=float, help="keep the backbone frozen this long; below 1, a share of the run")
    add("--patience", type=int, help="stop after this many epochs without a better validation score")
    add("--precision", help="of the export: auto (default), fp32 or int8")
    add("--backbone-weights", dest="pretrained", metavar="FILE", help="ImageNet weights from a local file")
    add("--no-pretrained", dest="pretrained", action="store_false", help="start the backbone from scratch")
    add(
        "--augment",
        action=Pairs,
        const=_setting,
        metavar="PART=VALUE",
        help="change one part of the augmentation, as mosaic=0; repeatable",
    )
    add("--alphabet", help="a reader's symbols, if not those of plates")
    add("--tile", type=int, metavar="SIDE", help="train and predict on tiles of this many source pixels")
    add("--crop", action="store_true", help="for a fixed camera, look only where labelled objects ever were")
    add(
        "--set",
        dest="changes",
        action=Pairs,
        const=_setting,
        metavar="NAME=VALUE",
        help="any other setting; repeatable",
    )
    reading_options(add)


def script_parser(about: str | None, *archs: str) -> argparse.ArgumentParser:
    """Return the parser of a training script for `archs`, of which the first is the default."""
    parser = argparse.ArgumentParser(description=about, argument_default=argparse.SUPPRESS)
    parser.add_argument("--arch", choices=archs, default=archs[0], help="the model; by default %(default)s")
    training_options(parser.add_argument)
    return parser


def declare(command: Command) -> None:
    add = command("train", "commands.train", "train a model and export it")
    add("arch", help="a name from `list`")
    training_options(add)

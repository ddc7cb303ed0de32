"""The commands that judge a set or a model."""

from gluon_models.cli.arguments.shared import Command, model_options, reading_options, stage_options


def share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def declare(command: Command) -> None:
    add = command("check", "commands.check", "read a set as training would, and report its counts and problems")
    add("data", help="the labelled images")
    add(
        "--task",
        choices=("detection", "text", "lanes"),
        help="the kind of labels; by default recognised from the files",
    )
    add("--size", type=int, help="the input's longer side, to hold box sizes against")
    add("--alphabet", help="a reader's symbols, if not those of plates")
    add("--sheet", metavar="FILE.jpg", help="where to save the contact sheet; by default in the temporary folder")
    add("--json", dest="as_json", action="store_true", help="print one JSON object in place of the text")
    reading_options(add)

    add = command("eval", "commands.evaluate", "score a model on labelled data, or set several side by side")
    model_options(add)
    add("rivals", nargs="*", metavar="model", help="further models, to compare with the first")
    add("data", help="the labelled images")
    add("--split", help="train, val, test or all; by default test, else what the run held out, else all")
    add("--threshold", type=float, help="the least score to keep; by default the model's own")
    add(
        "--max-escapes",
        type=share,
        metavar="SHARE",
        help="find the threshold at which at most this share of the bad parts escape; exit with status 1 unless proven",
    )
    add("--json", dest="as_json", action="store_true", help="print one JSON object in place of the text")
    reading_options(add)
    stage_options(add)

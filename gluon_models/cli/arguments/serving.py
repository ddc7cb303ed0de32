"""The options of `serve`."""

from gluon_models.cli.arguments.shared import Command, model_options, stage_options
from gluon_models.cli.arguments.watching import watch_options


def declare(command: Command) -> None:
    add = command("serve", "serve.serve", "answer HTTP requests with a model, and show a page to try it on")
    model_options(add)
    add("--port", type=int, help="by default 8000; 0 takes any that is free")
    add("--host", help="the address to listen on; by default 127.0.0.1, and any other needs a token")
    add("--token", help="what clients must send; better set GLUON_MODELS_TOKEN, which other users can't see")
    add("--queue", type=int, metavar="N", help="pictures that may wait, before more get 503; by default 64")
    add("--max-megapixels", type=float, metavar="N", help="the largest image that /predict accepts; by default 52")
    add("--source", metavar="CAMERA", help="a camera or a video to watch, as `watch` does")
    watch_options(add)
    stage_options(add)

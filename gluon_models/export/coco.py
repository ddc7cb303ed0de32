"""Making the ONNX file of `coco` on first use."""

import logging
from pathlib import Path

from gluon_models import zoo
from gluon_models.runs import run_files
from gluon_models.runs.checksum import is_intact
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import PathLike, write_atomically
from gluon_models.utils.platforms import get_mxnet_install_hint

log = logging.getLogger(__name__)


def prepare_if_coco(model: PathLike) -> None:
    """If `model` stands for `coco`, see that its folder holds a whole export."""
    path = zoo.coco_folder() / run_files.ONNX
    if zoo.locate(model) != path.parent or _is_ready(path):
        return
    try:
        from gluon_models.export.coco_int8 import quantised_coco
    except (UserError, ModuleNotFoundError) as error:
        raise UserError(
            f"The first use of coco needs MXNet and onnx. {get_mxnet_install_hint()} You can also run "
            "`gluon-models export coco --out coco.onnx` on a machine that has them, and pass that file."
        ) from error
    from filelock import FileLock

    try:
        with FileLock(path.with_name(".lock")):
            if not _is_ready(path):  # Another process may have made it meanwhile.
                log.info("Preparing coco in %s. This happens once.", path.parent)
                write_atomically(path, quantised_coco(zoo.load_net(model)).SerializeToString())
    except OSError as error:
        raise UserError(
            f"{path.parent}: can't be written to ({error.strerror}). Set XDG_CACHE_HOME to a folder that can."
        ) from error


def _is_ready(path: Path) -> bool:
    return path.is_file() and is_intact(path.read_bytes())

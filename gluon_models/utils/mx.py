"""The only place that imports MXNet. `mx_setup` sets it up as it loads."""

from typing import Any

from gluon_models.utils import mx_setup
from gluon_models.utils.errors import UserError
from gluon_models.utils.platforms import get_mxnet_install_hint

try:
    import mxnet as mx
except ModuleNotFoundError as error:
    raise UserError(f"Training, exporting and the mxnet back end need MXNet. {get_mxnet_install_hint()}") from error

ENGINE_IS_SYNCHRONOUS = mx_setup.engine_is_synchronous

nd = mx.nd
nn = mx.gluon.nn

Tensor = Any  # An NDArray, or a Symbol once hybridized.
Ops = Any  # The matching namespace, `mx.nd` or `mx.sym`.

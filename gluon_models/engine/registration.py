"""Registering an architecture from outside the package."""

from gluon_models.utils.mx import mx  # noqa: F401  # isort: skip  # First, as it names the extra to install.

from typing import Any

from gluon_models import zoo
from gluon_models.catalogue.registration import check_model_task
from gluon_models.core.recipe import Recipe
from gluon_models.engine.config import check_option_names
from gluon_models.utils.errors import UserError
from gluon_models.utils.validation import checked_options


def register_model(name: str, network: type[Recipe], task: str = "detection", about: str = "", **settings: Any) -> None:
    """Register an architecture in this process, so that `get_model`, `train` and `load_net` accept its name.

    Args:
        name: The architecture's name. Model files store it.
        network: A subclass of `gluon_models.core.Recipe`.
        task: The task whose outputs `network.decode` returns: a built-in one, or one from `register_task`.
        about: A one-line description for `gluon-models list`. By default, the class name.
        **settings: Overrides of `network.default_settings`.

    Raises:
        UserError: `name` is that of a built-in model, `network` is not a `Recipe` subclass, `task` or a setting is
            unknown, or a setting has the name of an option of the trainer or of `task`.

    Examples:
        ```python
        gm.register_model("grid", Grid, width=48)
        gm.train("grid", "pills", "runs/grid", epochs=30)
        ```
    """
    if zoo.is_built_in(name) or name in zoo.PRETRAINED:
        raise UserError(f"'{name}' is the name of one of the zoo's own models. Choose another.")
    if not (isinstance(network, type) and issubclass(network, Recipe)):
        raise UserError(f"The network of '{name}' must be a subclass of gluon_models.core.Recipe, and no instance.")
    check_model_task(task)
    check_option_names(name, network.default_settings, task)
    settings = checked_options(settings, network.all_setting_kinds(), name)
    zoo.ARCHITECTURES[name] = zoo.Entry(task, zoo.Family(lambda: network), about or network.__name__, settings)

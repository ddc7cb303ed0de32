"""The MXNet Gluon model zoo for industrial and traffic vision."""

import logging
import sys

import lazy_loader

from gluon_models.utils import mx_setup

__version__ = "0.2.0"

# The names in __init__.pyi load on first use, so that importing the package costs nothing and needs no MXNet.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
mx_setup.install()


class _FallbackHandler(logging.Handler):
    """Prints to standard error, unless the application has configured a handler that receives the record."""

    def emit(self, record: logging.LogRecord) -> None:
        if _log.handlers == [self] and not (_log.propagate and logging.root.handlers):
            print(self.format(record), file=sys.stderr)


# Progress and dataset warnings must also reach programs that don't configure logging.
_log = logging.getLogger(__name__)
_log.addHandler(_FallbackHandler())
_log.setLevel(_log.level or logging.INFO)

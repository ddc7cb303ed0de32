import faulthandler
import logging
import os
from unittest import mock

import pytest

import gluon_models as gm
from gluon_models import zoo
from gluon_models.catalogue import TASKS
from gluon_models.cli.main import main
from gluon_models.data.synthetic.pills import write_pills

os.environ["HF_HUB_ETAG_TIMEOUT"] = "30"  # An inherited timeout of years overflows in the hub's client.


def pytest_configure(config):
    """Keep pytest's handlers off the root logger. With one there, the package would not print to standard error."""
    config.pluginmanager.set_blocked("logging-plugin")


def pytest_collection_finish():
    """MXNet, which is loaded by now, has put in a crash handler whose words pytest would capture and lose."""
    faulthandler.disable()
    faulthandler.enable(os.dup(2))


@pytest.fixture(autouse=True)
def clear_root_handlers(monkeypatch):
    """GluonCV configures logging when it is imported, which would redirect the package's messages."""
    monkeypatch.setattr(logging.root, "handlers", [])


@pytest.fixture(autouse=True)
def restore_registries():
    with mock.patch.dict(zoo.ARCHITECTURES), mock.patch.dict(TASKS):
        yield


@pytest.fixture(scope="session")
def pills(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pills")
    write_pills(folder / "train", 64, seed=0, size=(160, 128))
    write_pills(folder / "val", 12, seed=1, size=(160, 128))
    write_pills(folder / "test", 16, seed=2, size=(160, 128))
    return folder


@pytest.fixture(scope="session")
def pill_run(pills, tmp_path_factory):
    """A detector that has really learnt. Tests must leave its folder as it is."""
    return gm.train("centernet_lite", pills, tmp_path_factory.mktemp("run"), epochs=32, size=160)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run

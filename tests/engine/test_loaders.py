import multiprocessing
import os
import signal
import time
from types import SimpleNamespace

import numpy as np
import pytest

import gluon_models as gm
from gluon_models.core.recipe import Targets
from gluon_models.engine.cluster import Cluster
from gluon_models.engine.feed import ExampleFeed
from gluon_models.engine.loaders import Loaders
from gluon_models.engine.processes import Processes
from gluon_models.engine.settings import TrainSettings
from gluon_models.tasks.base import Examples

PATIENCE = 60


def tenths(step):
    return step / 10


@pytest.mark.parametrize("count", [0, 1, 3])
def test_batches_come_in_order_from_any_first_step(count):
    loaders = Loaders(lambda step, progress: (step, progress), count)
    with loaders.running():
        assert [loaders.take(step, tenths) for step in range(5, 12)] == [(s, s / 10) for s in range(5, 12)]


def test_all_loaders_work_at_once_while_the_devices_do():
    meeting = multiprocessing.Barrier(4)

    def make(step, progress):
        if 1 <= step <= 3:
            meeting.wait(PATIENCE)
        return os.getpid()

    loaders = Loaders(make, 3)
    with loaders.running():
        loaders.take(0, tenths)
        meeting.wait(PATIENCE)  # The first step, which ends only if the next three batches are being made meanwhile.
        assert len({loaders.take(step, tenths) for step in (1, 2, 3)} - {os.getpid()}) == 3


def unreadable():
    raise gm.UserError("7.jpg: can't be read")


@pytest.mark.parametrize(
    ("fault", "message"), [(unreadable, "7.jpg: can't"), (lambda: os.kill(os.getpid(), signal.SIGKILL), "batches died")]
)
def test_a_loaders_fault_ends_the_run_with_its_cause(fault, message):
    loaders = Loaders(lambda step, _: fault() if step == 3 else step, 2)
    with loaders.running(), pytest.raises(gm.UserError, match=message):
        for step in range(4):
            assert loaders.take(step, tenths) == step


def test_loaders_outlast_an_interrupt_but_not_their_trainer():
    loaders = Loaders(lambda *_: os.getpid(), 2)
    with loaders.running():
        children = [loaders.take(step, tenths) for step in (0, 1)]
        os.kill(children[0], signal.SIGINT)
        os.kill(children[1], signal.SIGTERM)
        assert [loaders.take(step, tenths) for step in range(2, 8)] == children * 3
        for pipe in loaders._pipes:  # As when the trainer is killed.
            pipe.close()
        deadline = time.monotonic() + PATIENCE
        while not all(os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) for child in children):
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.mark.parametrize("processes", [2, 4, 8])
def test_any_number_of_processes_draws_the_same_wide_examples(processes):
    def drawn(cluster):
        examples = Examples(50, lambda i, rng, _: SimpleNamespace(image=np.array([i, rng.random()])), lambda _: 4)
        net = SimpleNamespace(encode=lambda example: Targets((example.image,)))
        batch = ExampleFeed(examples, net, TrainSettings(batch_size=24), cluster).batch(3, 0.9)
        assert batch.amount == len(batch.images) == len(batch.targets[0])
        return batch.images.tolist()

    cluster, together = Processes(processes), []
    for cluster.rank in range(processes):
        together += drawn(cluster)
    assert len(together) == 6 and sorted(together) == sorted(drawn(Cluster()))


@pytest.mark.parametrize("buffer_bytes", [64, 1 << 20])
def test_a_batchs_arrays_stay_intact_while_later_batches_are_made(buffer_bytes, monkeypatch):
    monkeypatch.setattr("gluon_models.engine.loaders.BUFFER_BYTES", buffer_bytes)
    loaders = Loaders(lambda step, _: [np.full(3, step, np.uint8), np.full((50, step), step, np.float32).T], 2)
    with loaders.running():
        for step in range(1, 9):
            small, large = loaders.take(step, tenths)
            assert all(pipe.poll(PATIENCE) for pipe in loaders._pipes)
            assert small.tolist() == [step] * 3
            assert large.tolist() == [[step] * 50] * step

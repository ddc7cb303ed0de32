"""The PyTorch executor against MXNet's. With GLUON_MODELS_TEST_DEVICES=0, PyTorch's side runs on that GPU."""

import json
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from tiny_batches import NAMED, quick_form

import gluon_models as gm
from gluon_models import zoo
from gluon_models.engine.cluster import Cluster
from gluon_models.engine.executors import choose_executor
from gluon_models.engine.trainer import Trainer
from gluon_models.inference.backends import MxnetBackend
from gluon_models.nets.centernet import CenterNet
from gluon_models.runs.checkpoint import Checkpoint, under
from gluon_models.utils.mx import mx

torch = pytest.importorskip("torch")
DEVICE = (NAMED or "cpu").split(",")[0]
TIMEOUT_SECONDS = 600


@pytest.fixture(autouse=True)
def _disable_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def create_learners(arch, model_settings=None, **settings):
    """Return an MXNet and a PyTorch learner with equal weights, and a batch of noise, which has no ties to break."""
    expected, batch, _ = quick_form(arch, model_settings=model_settings, bfloat16=False, **settings)
    # At a deformable layer's initial offsets of 0, bilinear sampling has no derivative.
    weights = expected.net.get_weights()
    expected.net.set_weights(weights | {name: weights[name] + 0.3 for name in weights if name.endswith("offset_bias")})
    actual = choose_executor(DEVICE, "torch").create_learner(expected.net, expected.settings, Cluster())
    return expected, actual, replace_images(batch, seed=0)


def replace_images(batch, seed):
    return batch._replace(images=np.random.default_rng(seed).integers(0, 256, batch.images.shape, np.uint8))


def join_arrays(arrays):
    return np.concatenate([arrays[name].ravel() for name in sorted(arrays)])


def get_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("arch", "model_settings"),
    [
        *((arch, None) for arch in zoo.list_models()),
        ("centernet", {"multiscale": True}),
        ("centernet_resnet18", {"deformable": True}),
        ("centernet_resnet18", {"size_weight": 0.1}),
        ("lanenet_enet", {"activation": "prelu"}),
    ],
)
def test_outputs_losses_and_gradients_equal_mxnets(arch, model_settings):
    expected, actual, batch = create_learners(
        arch, model_settings, optimizer="sgd", weight_decay=0, fixed_statistics=True
    )
    backend, set_weights = choose_executor(DEVICE, "torch").create_backend(expected.net.spec)
    set_weights(expected.net.get_weights())
    actual_outputs = backend(batch.images[0])
    for name, output in MxnetBackend(expected.net)(batch.images[0]).items():
        if name == "scores":  # An untrained heat map's local maxima are near ties.
            assert actual_outputs[name].max() == pytest.approx(output.max(), rel=1e-3)
        else:
            assert get_relative_error(actual_outputs[name], output) < 1e-4, name

    # Rounding can put a ReLU's input on the other side of 0, and one such flip moves a tiny batch's gradient by up to
    # a percent. That is chance, where a wrong translation is not, so one of a few batches has to agree closely.
    initial_state, errors = expected.get_state(), []
    for seed in range(4):
        losses, gradients = [], []
        for learner in (actual, expected):
            if seed:
                learner.set_state(initial_state)
            losses.append(learner.step(replace_images(batch, seed), 1))
            momenta = under("momentum/", learner.get_state())  # After one step of SGD, the negated gradients.
            # MXNet's gradient of some PReLU slopes is the true one divided by the batch size.
            gradients.append(join_arrays({name: momenta[name] for name in momenta if not name.endswith(".alpha")}))
        assert losses[0] == pytest.approx(losses[1], rel=1e-4, abs=1e-6)
        errors.append(get_relative_error(*gradients))
        if errors[-1] < 1e-3:
            break
    assert min(errors) < 1e-3
    assert max(errors) < 0.05


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw", "adagrad", "muon"])
def test_updates_and_checkpoints_equal_mxnets(optimizer):
    expected, actual, batch = create_learners("centernet_lite", optimizer=optimizer, backbone_rate=0.5)
    for learner in (expected, actual):
        learner.settings = replace(learner.settings, ema=0.9)
    initial = expected.get_state()
    for learner in (expected, actual):
        for step in range(5):  # Enough for an update of the average, and on a GPU for a captured step.
            learner.freeze(("backbone.",) if step == 0 else ())
            learner.step(batch, 1e-5 * (1 + step))
    actual_state, expected_state = actual.get_state(), expected.get_state()
    assert actual_state.keys() == expected_state.keys()
    assert actual_state["steps"].tolist() == expected_state["steps"].tolist()
    for prefix in {name.partition("/")[0] for name in expected_state} - {"steps"}:
        names = [name for name in initial if name.startswith(f"{prefix}/") and ".running_" not in name]
        changes = [
            join_arrays({name: state[name] - initial[name] for name in names})
            for state in (actual_state, expected_state)
        ]
        assert get_relative_error(*changes) < 0.05, prefix
    means = [
        {name: array for name, array in state.items() if name.endswith("running_mean")}
        for state in (actual_state, expected_state)
    ]
    assert get_relative_error(*map(join_arrays, means)) < 1e-2


def test_a_non_finite_step_leaves_the_weights_finite():
    _, learner, batch = create_learners("centernet_lite")
    for _ in range(4):
        assert learner.step(batch, 1e-3) is not None
    statistics = {name: array for name, array in learner.averaged_weights().items() if ".running_" in name}
    assert learner.step(batch._replace(targets=[target * np.nan for target in batch.targets]), 1e-3) is None
    assert np.isfinite(join_arrays(learner.get_state())).all()
    assert np.array_equal(
        join_arrays({name: learner.averaged_weights()[name] for name in statistics}), join_arrays(statistics)
    )


SYMBOLS = {
    "reshape_codes": lambda F, x: x.reshape((-4, 1, -1, -3, -2)),
    "reversed_reshape": lambda F, x: x.reshape((-1, 0), reverse=True),
    "excluded_axes": lambda F, x: F.mean(x, axis=0, exclude=True),
    "global_pooling": lambda F, x: F.Pooling(x, kernel=(1, 1), global_pool=True, pool_type="avg"),
    "ceiled_pooling": lambda F, x: F.Pooling(x, kernel=(2, 2), stride=(2, 2), pooling_convention="full"),
    "scalars": lambda F, x: (2 - x) / (1 + x**2) + 3 / (F.abs(x) + 1) + (x > 0.5) + F.minimum(x, 0.1),
    "slices": lambda F, x: F.slice(x, begin=(None, 1), end=(1, None)).squeeze(axis=0).swapaxes(0, 2).transpose(),
    "take": lambda F, x: F.take(x, F.abs(x.sum(axis=(1, 2))), axis=2),
    "one_hot": lambda F, x: F.one_hot(F.abs(x) * 2, 3),
    "activations": lambda F, x: F.LeakyReLU(x, act_type="elu") + F.LeakyReLU(x, act_type="gelu") + F.softmax(x, axis=1),
    "where": lambda F, x: F.where(x.sum(axis=(1, 2, 3)) > 0, x, F.ones_like(x)),
}


@pytest.mark.parametrize("name", SYMBOLS)
def test_operators_of_users_networks_equal_mxnets(name):
    from gluon_models.engine.torch_executor.graph import TorchGraph

    values = np.random.default_rng(0).normal(size=(2, 3, 5, 4)).astype(np.float32)
    graph = TorchGraph(SYMBOLS[name](mx.sym, mx.sym.var("x")), torch.device("cpu"), is_training=True)
    (actual,) = graph({"x": torch.tensor(values)})
    expected = SYMBOLS[name](mx.nd, mx.nd.array(values)).asnumpy()
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual.numpy(), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("apply_operator", "message"),
    [
        (lambda F, x: F.gammaln(x), "operator gammaln"),
        (lambda F, x: F.softmax(x, temperature=2), "softmax with temperature"),
    ],
)
def test_an_unsupported_operator_is_refused_before_training(apply_operator, message, pills, tmp_path, monkeypatch):
    class Unusual(CenterNet):
        def losses(self, F, outputs, *targets):
            return {"unusual": apply_operator(F, outputs[0]).sum()}

    monkeypatch.setattr(zoo, "ARCHITECTURES", dict(zoo.ARCHITECTURES))
    gm.register_model("unusual", Unusual)
    with pytest.raises(gm.UserError, match=message):
        gm.train("unusual", pills, tmp_path / "run", executor="torch", devices=DEVICE, size=96)
    assert not (tmp_path / "run").exists()


def test_a_run_learns_while_it_resumes_on_either_executor(pills, pill_run, tmp_path, monkeypatch):
    run_step = Trainer._step

    def train_until(last_step, **options):
        def interrupt_step(trainer, stop=False):
            if trainer.state.step == last_step:
                trainer._save()
                raise KeyboardInterrupt
            return run_step(trainer, stop)

        monkeypatch.setattr(Trainer, "_step", interrupt_step)
        return gm.train("centernet_lite", pills, tmp_path, epochs=32, size=160, processes=1, **options)

    with pytest.raises(KeyboardInterrupt):
        train_until(100, executor="torch", devices=DEVICE)
    with pytest.raises(KeyboardInterrupt):
        train_until(150, executor="mxnet", devices="cpu", resume=True)
    run = train_until(None, executor="torch", devices=DEVICE, resume=True)
    assert run.metrics["mAP50"] > 0.8
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in pill_run.path.iterdir()}
    steps = [json.loads(line)["step"] for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert steps == list(range(8, 257, 8))


def test_two_machines_under_torchrun_equal_one_process(pills, pill_run, tmp_path):
    options = {"epochs": 1, "optimizer": "sgd", "learning_rate": 1e-3, "precision": "fp32", "init": pill_run.path}
    gm.train(
        "centernet_lite",
        pills,
        tmp_path / "one",
        executor="torch",
        devices="cpu",
        batch_size=8,
        fixed_statistics=True,
        **options,
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    launcher = f"-m torch.distributed.run --nnodes 2 --nproc-per-node 1 --master-addr 127.0.0.1 --master-port {port}"
    command = ["-m", "gluon_models", "train", "centernet_lite", pills, "--out", tmp_path / "two", "--devices", "cpu"]
    command += ["--batch-size", "4", "--set", "fixed_statistics=true"]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        nodes = [
            subprocess.Popen([sys.executable, *launcher.split(), f"--node-rank={rank}", *command]) for rank in (0, 1)
        ]
    try:
        assert [node.wait(TIMEOUT_SECONDS) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    initial, one, two = (
        join_arrays(Checkpoint.load(path / "weights.safetensors").arrays)
        for path in (pill_run.path, tmp_path / "one", tmp_path / "two")
    )
    assert get_relative_error(two - initial, one - initial) < 1e-2

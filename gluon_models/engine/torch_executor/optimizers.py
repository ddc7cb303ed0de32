"""PyTorch's optimizers for the update rules of `core.optimizers`, with their state under the same names."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from gluon_models.core import optimizers as rules


class BatchedMuon(torch.optim.Optimizer):
    """Muon with all kernels orthogonalized as one zero-padded batch. torch.optim.Muon takes one matrix at a time."""

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {})
        weights = [weight for group in groups for weight in group["params"]]
        shapes = [(len(weight), weight[0].numel()) for weight in weights]
        device = weights[0].device
        padded_shape = len(shapes), *map(max, zip(*shapes, strict=True))
        is_used = torch.zeros(padded_shape, dtype=torch.bool)
        for mask, (row_count, column_count) in zip(is_used, shapes, strict=True):
            mask[:row_count, :column_count] = True
        self._indices = is_used.flatten().nonzero()[:, 0].to(device)
        self._padded = torch.zeros(padded_shape, device=device)
        # This scale gives the step the size of a typical Adam step, so one learning rate serves both.
        self._scales = torch.tensor([0.2 * math.sqrt(max(shape)) for shape in shapes], device=device)[:, None, None]
        self._directions = torch.zeros(len(self._indices), device=device)
        views = iter(self._directions.split([weight.numel() for weight in weights]))
        self._group_directions = [[next(views).view_as(weight) for weight in group["params"]] for group in groups]

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        weights = [weight for group in self.param_groups for weight in group["params"]]
        momenta = [self.state[weight]["momentum_buffer"] for weight in weights]
        torch._foreach_mul_(momenta, rules.MOMENTUM)
        torch._foreach_add_(momenta, [weight.grad for weight in weights])
        self._padded.view(-1).index_copy_(0, self._indices, torch.cat([momentum.view(-1) for momentum in momenta]))
        matrices = self._padded / (self._padded.square().sum((1, 2), keepdim=True) + 1e-20).sqrt()
        if matrices.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False):
            matrices = matrices.bfloat16()  # As published: each iteration corrects the rounding of the last.
        a, b, c = rules.NEWTON_SCHULZ
        for _ in range(5):
            gram = matrices @ matrices.mT
            matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
        torch.index_select((matrices * self._scales).view(-1), 0, self._indices, out=self._directions)
        for group, directions in zip(self.param_groups, self._group_directions, strict=True):
            torch._foreach_mul_(group["params"], 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(group["params"], directions, alpha=-group["lr"])


def _compute_decayed_gradients(group: Mapping[str, Any]) -> list[Tensor]:
    """Return the gradients of a parameter group, with its L2 weight decay added."""
    weights = group["params"]
    return list(torch._foreach_add([weight.grad for weight in weights], weights, alpha=group["weight_decay"]))


class GluonSgd(torch.optim.Optimizer):
    """SGD whose stored momentum is MXNet's, which includes the learning rate and the sign."""

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = group["params"]
            momenta = [self.state[weight]["momentum_buffer"] for weight in weights]
            gradients = _compute_decayed_gradients(group)
            torch._foreach_mul_(momenta, rules.MOMENTUM)
            torch._foreach_add_(momenta, gradients, alpha=-group["lr"])
            torch._foreach_add_(weights, momenta)


class GluonAdaGrad(torch.optim.Optimizer):
    """AdaGrad with its epsilon under the root, as in MXNet. That of torch.optim.Adagrad is outside."""

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = group["params"]
            sums = [self.state[weight]["sum"] for weight in weights]
            gradients = _compute_decayed_gradients(group)
            torch._foreach_addcmul_(sums, gradients, gradients)
            torch._foreach_addcdiv_(
                weights, gradients, torch._foreach_sqrt(torch._foreach_add(sums, 1e-7)), -group["lr"]
            )


_STATE_KEYS = {"momentum": "momentum_buffer", "mean": "exp_avg", "variance": "exp_avg_sq", "history": "sum"}
_CONSTRUCTORS: dict[type[rules.Rule], Any] = {
    rules.Sgd: lambda groups: GluonSgd(groups, {}),
    rules.AdaGrad: lambda groups: GluonAdaGrad(groups, {}),
    rules.Adam: lambda groups: torch.optim.Adam(groups, fused=True),
    rules.AdamW: lambda groups: torch.optim.AdamW(groups, fused=True),
    rules.Muon: BatchedMuon,
}


def create_optimizers(
    parameters: Sequence[tuple[Tensor, rules.Rule, Mapping[str, Tensor], float]],
) -> list[torch.optim.Optimizer]:
    """Return optimizers that update the given state in place.

    Args:
        parameters: For each trained weight: its tensor, its update rule, its state by the rule's slot names, and its
            multiplier of the learning rate, which the parameter group keeps under `lr_multiplier`.
    """
    groups: dict[type[rules.Rule], dict[tuple[float, float], list[Tensor]]] = defaultdict(lambda: defaultdict(list))
    for weight, rule, _, multiplier in parameters:
        groups[type(rule)][rule.decay, multiplier].append(weight)
    optimizers = {
        rule_type: _CONSTRUCTORS[rule_type](
            [
                {"params": weights, "lr": 0.0, "weight_decay": decay, "lr_multiplier": multiplier}
                for (decay, multiplier), weights in by_options.items()
            ]
        )
        for rule_type, by_options in groups.items()
    }
    for weight, rule, slots, _ in parameters:
        step = torch.tensor(float(rule.steps), device=weight.device)  # For Adam's bias correction.
        optimizers[type(rule)].state[weight] = {"step": step} | {
            _STATE_KEYS[slot]: array for slot, array in slots.items()
        }
    return list(optimizers.values())

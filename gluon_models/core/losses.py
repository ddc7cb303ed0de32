"""Unreduced loss functions. They take logits, for numerical stability."""

from gluon_models.utils.mx import Ops, Tensor


def softplus(F: Ops, x: Tensor) -> Tensor:
    return F.Activation(x, "softrelu")


def binary_cross_entropy(F: Ops, logits: Tensor, target: Tensor) -> Tensor:
    return softplus(F, logits) - logits * target


def heatmap_focal(F: Ops, logits: Tensor, target: Tensor) -> Tensor:
    """Compute CenterNet's focal loss, in which negatives near an object center have a reduced weight.

    Args:
        F: `mxnet.nd` or `mxnet.sym`.
        logits: The predicted heatmap, before the sigmoid.
        target: The target heatmap, of the same shape, from 0 to 1. Elements equal to 1 are the positives.

    Returns:
        The loss of each element.
    """
    score, centre = F.sigmoid(logits), target == 1
    positive = centre * F.square(1 - score) * softplus(F, -logits)
    return positive + F.square(F.square(1 - target) * score) * softplus(F, logits)


def quality_focal(F: Ops, logits: Tensor, target: Tensor) -> Tensor:
    """Focal loss for targets anywhere from 0 to 1 (Li et al., 2020)."""
    return F.square(F.sigmoid(logits) - target) * binary_cross_entropy(F, logits, target)


def background_focal(F: Ops, logits: Tensor) -> Tensor:
    """`quality_focal` for a target of 0, in fewer steps."""
    return F.square(F.sigmoid(logits)) * softplus(F, logits)


def masked_l1(F: Ops, predicted: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """Compute the absolute error, multiplied by `mask`.

    Args:
        F: `mxnet.nd` or `mxnet.sym`.
        predicted: The predicted values.
        target: The target values, of the same shape.
        mask: Element weights, broadcastable to that shape.

    Returns:
        The loss of each element.
    """
    return F.broadcast_mul(F.abs(predicted - target), mask)


def ctc(F: Ops, logits: Tensor, label: Tensor) -> Tensor:
    """Return each line's loss, for (N, T, 1 + symbols) `logits`. 0 is the blank, and pads the (N, L) `label`."""
    return F.CTCLoss(logits.transpose((1, 0, 2)), label, blank_label="first")  # Gluon's block wants the blank last.


def iou_and_giou(F: Ops, predicted: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Compare boxes whose x0, y0, x1, y1 lie along axis 1. That axis comes back with length 1."""

    def area(extent: Tensor) -> Tensor:
        width, height = F.split(extent, 2, axis=1)
        return width * height

    (low, high), (true_low, true_high) = F.split(predicted, 2, axis=1), F.split(target, 2, axis=1)
    shared = area(F.relu(F.minimum(high, true_high) - F.maximum(low, true_low)))
    union = area(high - low) + area(true_high - true_low) - shared + 1e-6
    hull = area(F.maximum(high, true_high) - F.minimum(low, true_low)) + 1e-6
    return shared / union, shared / union + union / hull - 1


def discriminative(F: Ops, samples: Tensor, present: Tensor, delta_v: float, delta_d: float) -> tuple[Tensor, Tensor]:
    """Return each image's pull and push (De Brabandere et al., 2017).

    `samples` (N, D, L, S) holds S embeddings of each of L lanes, and `present` (N, L) is 0 for padding.
    """

    def length(vectors: Tensor) -> Tensor:
        return F.sqrt(F.square(vectors).sum(axis=1) + 1e-8)  # The root of 0 has no gradient.

    means, count = samples.mean(axis=3, keepdims=True), present.sum(axis=1)
    strays = F.relu(length(F.broadcast_sub(samples, means)) - delta_v)
    pull = (F.square(strays).mean(axis=2) * present).sum(axis=1) / F.maximum(count, 1)

    gaps = length(F.broadcast_sub(means, means.transpose((0, 1, 3, 2))))
    place = F.cumsum(present, axis=1) * present  # 1, 2, ... and 0 for padding.
    is_earlier = F.broadcast_lesser(place.expand_dims(2), place.expand_dims(1))
    is_pair = F.BlockGrad(F.broadcast_mul(is_earlier, present.expand_dims(2)))
    crowding = F.square(F.relu(delta_d - gaps)) * is_pair
    return pull, crowding.sum(axis=(1, 2)) / F.maximum(count * (count - 1) / 2, 1)

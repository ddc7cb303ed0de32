"""The functions of `losses` as Gluon blocks, with GluonCV's names and reductions."""

from typing import Any

from gluon_models.core import losses
from gluon_models.utils.mx import Ops, Tensor, mx


class _Loss(mx.gluon.loss.Loss):
    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def _weighted(self, F: Ops, loss: Tensor, sample_weight: Tensor | None) -> Tensor:
        return mx.gluon.loss._apply_weighting(F, loss, self._weight, sample_weight)


class HeatmapFocalLoss(_Loss):
    """CenterNet's penalty-reduced focal loss, summed over the batch and divided by the number of object centers.

    Args:
        from_logits: As in GluonCV, True means that the sigmoid has already been applied to `pred`.
        batch_axis: Accepted for compatibility with GluonCV. The loss is reduced over all axes.
        weight: A scalar multiplier of the loss.
        **kwargs: Passed to `gluon.loss.Loss`.

    Examples:
        >>> from mxnet import nd
        >>> heatmap = nd.array([[[[1, 0], [0, 0]]]])
        >>> print(f"{HeatmapFocalLoss()(nd.zeros_like(heatmap), heatmap).asscalar():.3f}")
        0.693
    """

    def __init__(
        self, from_logits: bool = False, batch_axis: int = 0, weight: float | None = None, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._takes_scores = from_logits

    def hybrid_forward(self, F: Ops, pred: Tensor, label: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        """Compute the loss. Call the block as `loss(pred, label)`.

        Args:
            F: `mxnet.nd` or `mxnet.sym`, supplied by Gluon.
            pred: (N, classes, H, W) logits, or probabilities if `from_logits` is set.
            label: The target heatmap, of the same shape. It is exactly 1 at object centers.
            sample_weight: Element weights, broadcastable to the shape of `pred`.

        Returns:
            The loss of the batch, with shape (1,).
        """
        if self._takes_scores:
            scores = F.clip(pred, 1e-7, 1 - 1e-7)
            pred = F.log(scores / (1 - scores))
        total = self._weighted(F, losses.heatmap_focal(F, pred, label), sample_weight).sum()
        return total / F.maximum((label == 1).sum(), 1)


class MaskedL1Loss(_Loss):
    """The masked absolute error, summed over the batch and divided by the sum of the broadcast mask.

    Args:
        weight: A scalar multiplier of the loss.
        batch_axis: Accepted for compatibility with GluonCV. The loss is reduced over all axes.
        **kwargs: Passed to `gluon.loss.Loss`.

    Examples:
        >>> from mxnet import nd
        >>> print(MaskedL1Loss()(nd.array([[1, 5]]), nd.array([[3, 0]]), nd.array([[1, 0]])).asscalar())
        2.0
    """

    def hybrid_forward(
        self, F: Ops, pred: Tensor, label: Tensor, mask: Tensor, sample_weight: Tensor | None = None
    ) -> Tensor:
        """Compute the loss. Call the block as `loss(pred, label, mask)`.

        Args:
            F: `mxnet.nd` or `mxnet.sym`, supplied by Gluon.
            pred: The predicted values.
            label: The target values, with as many elements as `pred`.
            mask: 1 for each element to include and 0 for the others, broadcastable to the shape of `pred`.
            sample_weight: Element weights, broadcastable to the shape of `pred`. They do not change the divisor.

        Returns:
            The loss of the batch, with shape (1,).
        """
        errors = losses.masked_l1(F, pred, F.reshape_like(label, pred), mask)
        count = F.broadcast_like(mask, pred).sum()
        return self._weighted(F, errors, sample_weight).sum() / F.maximum(count, 1)


class CTCLoss(_Loss):
    """The connectionist temporal classification (CTC) loss of a text recognizer.

    The blank has index 0, whereas `gluon.loss.CTCLoss` gives it the last index.

    Args:
        weight: A scalar multiplier of the loss.
        batch_axis: Accepted for compatibility with Gluon. The batch axis is always 0.
        **kwargs: Passed to `gluon.loss.Loss`.
    """

    def hybrid_forward(self, F: Ops, pred: Tensor, label: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        """Compute the loss. Call the block as `loss(pred, label)`.

        Args:
            F: `mxnet.nd` or `mxnet.sym`, supplied by Gluon.
            pred: (N, T, 1 + symbols) logits, for T time steps.
            label: (N, L) symbol indices that start at 1, padded with 0.
            sample_weight: (N,) sample weights.

        Returns:
            The (N,) loss of each sample.
        """
        return self._weighted(F, losses.ctc(F, pred, label), sample_weight)


class DiscriminativeLoss(_Loss):
    """The discriminative loss for instance embeddings (De Brabandere et al., 2017), as used by LaneNet.

    Args:
        delta_v: The variance margin. An embedding farther than this from its lane's mean is penalized.
        delta_d: The distance margin. Two lanes whose means are closer than this are penalized.
        weight: A scalar multiplier of the loss.
        **kwargs: Passed to `gluon.loss.Loss`.
    """

    def __init__(self, delta_v: float = 0.5, delta_d: float = 3.0, weight: float | None = None, **kwargs: Any) -> None:
        super().__init__(weight, **kwargs)
        self._margins = delta_v, delta_d

    def hybrid_forward(
        self, F: Ops, embedding: Tensor, places: Tensor, present: Tensor, sample_weight: Tensor | None = None
    ) -> Tensor:
        """Compute the loss. Call the block as `loss(embedding, places, present)`, with targets from `LaneTransform`.

        Args:
            F: `mxnet.nd` or `mxnet.sym`, supplied by Gluon.
            embedding: (N, D, H, W) pixel embeddings.
            places: (N, 2, L, S) x and y, from -1 to 1, of S sampling points on each of L lanes.
            present: (N, L) mask that is 1 for a lane and 0 for padding.
            sample_weight: (N,) sample weights.

        Returns:
            The (N,) sum of each image's variance (pull) and distance (push) terms.
        """
        pull, push = losses.discriminative(F, F.BilinearSampler(embedding, places), present, *self._margins)
        return self._weighted(F, pull + push, sample_weight)

"""A detector's decoded outputs in GluonCV's format."""

from gluon_models.utils.mx import Tensor, nd

MIN_SCORE = 0.01  # GluonCV's `valid_thresh`.


def pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Pad (N, 3, H, W) images with zeros at the bottom and the right, which leaves box coordinates unchanged."""
    rows, columns = (-side % multiple for side in images.shape[2:])
    return nd.pad(images, "constant", (0, 0, 0, 0, 0, rows, 0, columns)) if rows or columns else images


def select_boxes(
    scores: Tensor, boxes: Tensor, iou_threshold: float, topk: int, post_nms: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Apply per-class NMS to (N, classes, K) `scores` and (N, 4, K) `boxes`. See `Recipe.detect`."""
    batch_size, class_count, cell_count = scores.shape
    candidate_count = class_count * cell_count if topk == -1 else min(topk, class_count * cell_count)
    top_scores, indices = nd.topk(scores.flatten(), k=candidate_count, ret_typ="both", dtype="int32")
    class_ids, cells = indices / cell_count, indices % cell_count  # Integer division, as the indices are int32.
    top_boxes = nd.stack(*(nd.take(boxes[index].T, cells[index]) for index in range(batch_size)))
    rows = nd.concat(class_ids.astype("float32").expand_dims(2), top_scores.expand_dims(2), top_boxes, dim=2)
    rows = nd.contrib.box_nms(rows, iou_threshold, MIN_SCORE, coord_start=2, score_index=1, id_index=0)
    if post_nms > candidate_count:
        rows = nd.concat(rows, nd.full((batch_size, post_nms - candidate_count, 6), -1, rows.context), dim=1)
    elif post_nms != -1:
        rows = rows[:, :post_nms]
    return rows[:, :, :1], rows[:, :, 1:2], rows[:, :, 2:]

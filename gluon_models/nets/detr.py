"""DETR (Carion et al., 2020), for prediction only. Its layers carry the names that its published weights have."""

import math
from collections.abc import Sequence

import numpy as np

from gluon_models.core.recipe import Recipe
from gluon_models.nets.backbones.resnet import ResNet
from gluon_models.nets.layers import flatten_cells, relu, sequence, to_corners
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.errors import UserError
from gluon_models.utils.mx import Ops, Tensor, nn

WIDTH, HIDDEN_WIDTH, HEADS, DEPTH, QUERIES = 256, 2048, 8, 6, 100
LOGITS = 92  # The classes come first. The rest are ids that COCO leaves unused, and "no object".
_PAIRS, _IS_COSINE = np.divmod(np.arange(WIDTH // 2)[None], 2)
WAVES = {"rates": 2 * math.pi / 10000 ** (_PAIRS / (WIDTH // 4)), "phases": _IS_COSINE * math.pi / 2}


def _dense(width: int) -> nn.Dense:
    return nn.Dense(width, flatten=False)


def _counts(F: Ops, like: Tensor, axis: int) -> Tensor:
    """Return 1, 2, ... up to the length of an axis."""
    return F.contrib.arange_like(like, axis=axis) + 1


def _last(F: Ops, counts: Tensor) -> Tensor:
    return F.max(counts, axis=0, keepdims=True)


class _Places(nn.HybridBlock):
    """Tells each cell of a map where it lies, by sines and cosines of its row and its column: (1, cells, WIDTH)."""

    def __init__(self) -> None:
        super().__init__()
        self.rates, self.phases = (self.params.get_constant(name, values) for name, values in WAVES.items())

    def hybrid_forward(self, F: Ops, features: Tensor, rates: Tensor, phases: Tensor) -> Tensor:
        def waves(axis: int) -> Tensor:
            counts = _counts(F, features, axis)
            shares = F.broadcast_div(counts, _last(F, counts)).reshape((-1, 1))
            return F.sin(F.broadcast_add(F.broadcast_mul(shares, rates), phases))

        rows, columns = waves(2).reshape((-1, 1, WIDTH // 2)), waves(3).reshape((1, -1, WIDTH // 2))
        grid = F.concat(F.broadcast_add(rows, columns * 0), F.broadcast_add(columns, rows * 0), dim=2)
        return grid.reshape((1, -1, WIDTH))


class _Attention(nn.HybridBlock):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (_dense(WIDTH) for _ in range(4))

    def hybrid_forward(self, F: Ops, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        by_head = (0, 0, HEADS, WIDTH // HEADS)
        queries = (self.q_proj(queries) * (WIDTH // HEADS) ** -0.5).reshape(by_head).transpose((0, 2, 1, 3))
        keys = self.k_proj(keys).reshape(by_head).transpose((0, 2, 3, 1))
        values = self.v_proj(values).reshape(by_head).transpose((0, 2, 1, 3))
        mixed = F.batch_dot(F.softmax(F.batch_dot(queries, keys), axis=3), values)
        return self.out_proj(mixed.transpose((0, 2, 1, 3)).reshape((0, 0, WIDTH)))


class _Layer(nn.HybridBlock):
    """A transformer layer. A decoder's also attends to `memory`, the encoder's output."""

    def __init__(self, decodes: bool) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = _Attention(), nn.LayerNorm()
        if decodes:
            self.encoder_attn, self.encoder_attn_layer_norm = _Attention(), nn.LayerNorm()
        self.fc1, self.fc2, self.final_layer_norm = _dense(HIDDEN_WIDTH), _dense(WIDTH), nn.LayerNorm()

    def hybrid_forward(self, F: Ops, x: Tensor, places: Tensor, *memory: Tensor) -> Tensor:
        placed = F.broadcast_add(x, places)
        x = self.self_attn_layer_norm(x + self.self_attn(placed, placed, x))
        if memory:
            x = self.encoder_attn_layer_norm(x + self.encoder_attn(F.broadcast_add(x, places), *memory))
        return self.final_layer_norm(x + self.fc2(relu(F, self.fc1(x))))


class Detr(Recipe):
    """Takes pictures of any size. They must not be padded, as there is no mask to hide padding from attention."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.backbone = ResNet(50)
        self.input_projection = nn.Conv2D(WIDTH, 1)
        self.places = _Places()
        self.encoder = sequence(*(_Layer(decodes=False) for _ in range(DEPTH)))
        self.queries = self.params.get("queries", shape=(QUERIES, WIDTH))
        self.decoder = sequence(*(_Layer(decodes=True) for _ in range(DEPTH)))
        self.layernorm = nn.LayerNorm()
        self.class_labels_classifier = _dense(LOGITS)
        self.bbox_predictor = sequence(_dense(WIDTH), _dense(WIDTH), _dense(4))

    def hybrid_forward(self, F: Ops, images: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return each query's logits, and its box's centre and size in pixels."""
        features = self.input_projection(self.backbone(images)[-1])
        cells, places = flatten_cells(features).transpose((0, 2, 1)), self.places(features)
        for layer in self.encoder:
            cells = layer(cells, places)

        queries, placed_cells = queries.reshape((1, QUERIES, WIDTH)), F.broadcast_add(cells, places)
        objects = F.broadcast_mul(F.slice_axis(cells, axis=1, begin=0, end=1), queries * 0)  # Zeros for each image.
        for layer in self.decoder:
            objects = layer(objects, queries, placed_cells, cells)
        objects = self.layernorm(objects)

        first, second, third = self.bbox_predictor
        shares = F.sigmoid(third(relu(F, second(relu(F, first(objects))))))
        width, height = (_last(F, _counts(F, images, axis)) for axis in (3, 2))
        sides = F.concat(width, height, width, height, dim=0).reshape((1, 1, 4))
        return self.class_labels_classifier(objects), F.broadcast_mul(shares, sides)

    def reset_class(self, *_: object, **__: object) -> None:
        raise UserError('The classes of coco are fixed. To report only some, use load("coco", classes=[...]).')

    def decode(self, F: Ops, outputs: Sequence[Tensor]) -> dict[str, Tensor]:
        logits, boxes = outputs
        scores = F.slice_axis(F.softmax(logits, axis=2), axis=2, begin=0, end=len(self.classes))
        centres, sizes = F.split(boxes.transpose((0, 2, 1)), num_outputs=2, axis=1)
        return {"scores": scores.transpose((0, 2, 1)), "boxes": to_corners(F, centres, sizes)}

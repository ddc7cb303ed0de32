"""A backbone with its published weights, under the classifier of the same file, must recognise a photo."""

import cv2
import numpy as np
import pytest
from helpers import portrait
from safetensors.numpy import load_file

from gluon_models import zoo
from gluon_models.core.recipe import normalise
from gluon_models.nets.backbones.hub import fetch_weights
from gluon_models.utils.mx import nd

MILITARY_UNIFORM = 652
# Between a backbone's last map and the classifier: convolutions with their BatchNorms, before and after the pooling.
TOPS = {
    "centernet_resnet18": ([], [], "fc"),
    "centernet_mobilenetv2": ([("conv_head", "bn2", 6)], [], "classifier"),
    "centernet": ([("blocks.4.0.conv", "blocks.4.0.bn1", None)], [("conv_head", "norm_head", None)], "classifier"),
}


def through(layers, rows, weights):
    for conv, norm, ceiling in layers:
        rows = rows @ weights[f"{conv}.weight"][:, :, 0, 0].T - weights[f"{norm}.running_mean"]
        rows = rows * weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        rows = (rows + weights[f"{norm}.bias"]).clip(0, ceiling)
    return rows


@pytest.mark.parametrize("arch", TOPS)
def test_a_backbone_knows_what_imagenet_taught_it(arch):
    file = fetch_weights(zoo.get_model(arch, ["a"], 64).backbone.hub_name, advice="")
    net, weights = zoo.get_model(arch, ["a"], 224, pretrained=file if arch == "centernet" else True), load_file(file)
    image = cv2.resize(portrait(), (224, 256), interpolation=cv2.INTER_AREA)
    features = net.backbone(nd.array(normalise(image[None], net.spec)))[-1].asnumpy()[0]
    before, after, classifier = TOPS[arch]
    pooled = through(before, features.reshape(len(features), -1).T, weights).mean(0)
    logits = through(after, pooled, weights) @ weights[f"{classifier}.weight"].T + weights[f"{classifier}.bias"]
    assert MILITARY_UNIFORM in np.argsort(-logits)[:3]

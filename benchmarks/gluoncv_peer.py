"""Prints GluonCV's training images a second for center_net_resnet18_v1b at 512, with no data loading.

It runs in a process of its own, so that MXNet is set up as GluonCV's users get it and not as we do.
"""

import statistics
import time

import numpy as np

np.bool = bool  # MXNet doesn't import without it.

import gluoncv
from mxnet import autograd, gluon, nd

BATCH = 4
net = gluoncv.model_zoo.get_model("center_net_resnet18_v1b_voc", pretrained_base=False)
net.initialize()
net.reset_class(["a", "b", "c"])
net.hybridize()
trainer = gluon.Trainer(net.collect_params(), "adam")
focal, l1 = gluoncv.loss.HeatmapFocalLoss(from_logits=True), gluoncv.loss.MaskedL1Loss(weight=0.1)
images, heatmap = nd.random.normal(shape=(BATCH, 3, 512, 512)), nd.random.uniform(shape=(BATCH, 3, 128, 128))
pairs = nd.ones((BATCH, 2, 128, 128))
seconds = []
for _ in range(4):
    started = time.perf_counter()
    with autograd.record():
        scores, size, offset = net(images)
        loss = focal(scores, heatmap) + l1(size, pairs, pairs) + l1(offset, pairs, pairs)
    loss.backward()
    trainer.step(1)
    nd.waitall()
    seconds.append(time.perf_counter() - started)
print(BATCH / statistics.median(seconds[1:]))

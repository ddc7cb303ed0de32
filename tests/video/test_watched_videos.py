"""From a video file to events, with a detector of bright blobs."""

from collections import Counter

import av
import cv2
import numpy as np
from helpers import detections, write

import gluon_models as gm
from gluon_models.runs.spec import ModelSpec
from gluon_models.tasks.detection import Detector


class BlobDetector(Detector):
    def __init__(self):
        super().__init__(type("Backend", (), {"spec": ModelSpec("centernet", "detection", ("blob",), (64, 64))}))

    def _predict(self, image, threshold):
        stats = cv2.connectedComponentsWithStats(np.uint8(image[..., 1] > 128))[2][1:]
        return detections([("blob", 0.9, x, y, x + width, y + height) for x, y, width, height, _ in stats], ["blob"])


def encode_h264(path, images):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, options={"preset": "ultrafast"})
        stream.height, stream.width = images[0].shape[:2]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        container.mux(stream.encode())
    return path.read_bytes()


def render_blobs(centers, radius):
    image = np.zeros((192, 256, 3), np.uint8)
    for center in centers:
        cv2.circle(image, center, radius, (255, 255, 255), -1)
    return image


def test_a_track_continues_across_a_change_of_resolution(tmp_path):
    images, path = [render_blobs([(x, 96)], 12) for x in range(20, 240, 3)], tmp_path / "a.h264"
    enlarged_images = [cv2.resize(image, (640, 360)) for image in images[35:]]
    write(path, encode_h264(path, images[:35]) + encode_h264(path, enlarged_images))
    events = gm.watch(BlobDetector(), path, line=(0.5, 0, 0.5, 1), zone=(0.25, 0, 0.75, 1))
    assert [event["event"] for event in events] == ["enter", "cross", "leave"]
    results = [result for _, result in BlobDetector().stream(path, track=True) if len(result)]
    assert len({int(result.ids[0]) for result in results}) == 1 and results[-1].boxes[0, 0] > 500


def test_the_events_of_one_frame_share_a_snapshot(tmp_path):
    image = render_blobs([(x, y) for x in range(20, 240, 22) for y in range(20, 180, 32)], 7)
    encode_h264(tmp_path / "a.h264", [image] * 25)
    events = gm.watch(BlobDetector(), tmp_path / "a.h264", zone=(0, 0, 1, 1), snapshots=tmp_path / "snapshots")
    event_counts = Counter(event["snapshot"] for event in events if event["event"] == "enter")
    assert list(event_counts.values()) == [50] and len(list(tmp_path.glob("snapshots/*_enter.jpg"))) == 1

"""Frame times, geometry and colors across containers and codecs."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from helpers import noise, portrait, write

from gluon_models.video.codec import read_video
from gluon_models.video.deinterlacing import deinterlace

B_FRAME_OPTIONS = {"x264-params": "bframes=3:b-adapt=0:scenecut=0"}


def render_frames(frame_count=30):
    return [np.full((48, 64, 3), 40 + 4 * index, np.uint8) for index in range(frame_count)]


def encode_video(path, images, rate=25, codec="libx264", options=None, first_pts=0, aspect_ratio=1, **muxing):
    """Write `images` to `path`, and return its content. `muxing` has the container's options, and `has_audio`."""
    has_audio = muxing.pop("has_audio", False)
    with av.open(str(path), "w", container_options=muxing) as container:
        stream = container.add_stream(codec, rate, options=options or {})
        audio_stream = container.add_stream("mp2", 48_000) if has_audio else None
        stream.height, stream.width = images[0].shape[:2]
        stream.codec_context.sample_aspect_ratio = Fraction(aspect_ratio)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame.pts = first_pts + index
            container.mux(stream.encode(frame))
            if audio_stream:
                samples = av.AudioFrame.from_ndarray(np.zeros((1, 1920), np.int16), format="s16", layout="mono")
                samples.sample_rate, samples.pts = 48_000, frame.pts * 1920
                container.mux(audio_stream.encode(samples))
        container.mux(stream.encode())
    return path.read_bytes()


def remux_video(source_path, output_path, get_timestamps):
    """Copy packets, with (PTS, DTS) in milliseconds from `get_timestamps(packet_index)`."""
    with av.open(str(source_path)) as source, av.open(str(output_path), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for index, packet in enumerate(packet for packet in source.demux() if packet.size):
            packet.stream, packet.time_base, packet.duration = stream, Fraction(1, 1000), 40
            packet.pts, packet.dts = get_timestamps(index)
            output.mux(packet)


def read_times(path):
    return [frame.seconds for frame in read_video(str(path))]


def read_first_image(path):
    return next(read_video(str(path))).pixels()


@pytest.mark.parametrize("rate", [12, 50])
@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        *((f"a.{suffix}", "libx264", B_FRAME_OPTIONS) for suffix in ("avi", "mp4", "mkv", "ts", "flv", "asf", "h264")),
        ("a.h264", "libx264", {"flags": "+ildct+ilme"}),
        ("a.avi", "mpeg4", {"bf": "2"}),
        ("a.mpg", "mpeg2video", {"bf": "2"}),
        ("a.hevc", "libx265", {"x265-params": "log-level=none:pools=none"}),
    ],
)
def test_frame_times_follow_the_encoded_rate(tmp_path, name, codec, options, rate):
    encode_video(tmp_path / name, render_frames(), rate, codec, options)
    assert read_times(tmp_path / name) == pytest.approx(np.arange(30) / rate, abs=0.003)


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv"])
def test_timestamps_in_decode_order_are_put_in_display_order(tmp_path, name):
    encode_video(tmp_path / "a.mp4", render_frames(), options=B_FRAME_OPTIONS)
    remux_video(tmp_path / "a.mp4", tmp_path / name, lambda index: (40 * index, 40 * index))
    assert read_times(tmp_path / name) == pytest.approx(np.arange(30) / 25)


def test_timestamp_jitter_does_not_accumulate(tmp_path):
    encode_video(tmp_path / "a.mp4", render_frames(), options={"bf": "0"})
    remux_video(tmp_path / "a.mp4", tmp_path / "b.ts", lambda index: (40 * index + 60 * (index % 5 == 1), 40 * index))
    times = read_times(tmp_path / "b.ts")
    assert min(np.diff(times)) > 0 and times[-1] == pytest.approx(29 / 25)


@pytest.mark.parametrize(
    "second_part",
    [{"has_audio": True, "first_pts": 250}, {"mpegts_start_pid": "300", "first_pts": 250}, {"first_pts": 0}],
    ids=["late audio", "new PID", "timestamp reset"],
)
def test_a_transport_stream_is_read_across_a_change(tmp_path, second_part):
    path, options = tmp_path / "a.ts", {"bf": "0", "preset": "ultrafast"}
    images = [noise(seed=index) for index in range(250)]
    first_content = encode_video(path, images, options=options)
    write(path, first_content + encode_video(path, images[:20], options=options, **second_part))
    frame_indices = set(np.rint(np.multiply(read_times(path), 25)).tolist())
    assert frame_indices | {249} == set(range(270))  # FFmpeg loses the last packet of a PID that ends.


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.h264"])
@pytest.mark.parametrize(("aspect_ratio", "coded_size"), [(2, (48, 96)), (0.5, (96, 48))])
def test_non_square_pixels_are_resampled(tmp_path, name, aspect_ratio, coded_size):
    expected = cv2.circle(np.zeros((96, 96, 3), np.uint8), (48, 48), 30, (255, 255, 255), -1)
    encode_video(tmp_path / name, [cv2.resize(expected, coded_size)] * 2, aspect_ratio=aspect_ratio)
    assert cv2.absdiff(read_first_image(tmp_path / name), expected).mean() < 6


def test_the_sample_aspect_ratio_may_change_within_a_stream(tmp_path):
    path = tmp_path / "a.h264"
    parts = [encode_video(path, render_frames(9), options={"bf": "0"}, aspect_ratio=ratio) for ratio in (1, 2)]
    write(path, b"".join(parts))
    assert [frame.pixels().shape[1] for frame in read_video(str(path))] == [64] * 9 + [128] * 9


@pytest.mark.parametrize(
    ("height", "options"), [(256, {"flags": "+ildct+ilme"}), (480, {})], ids=["flagged", "unflagged"]
)
def test_combing_is_removed_and_static_regions_are_unchanged(tmp_path, height, options):
    expected = np.ascontiguousarray(portrait()[:height, :512])
    interlaced = expected.copy()
    interlaced[1::2, 150:300] = expected[1::2, 160:310]
    encode_video(tmp_path / "a.mp4", [interlaced], options={"crf": "12", **options})
    actual = read_first_image(tmp_path / "a.mp4")
    assert cv2.norm(actual[:, 150:300], expected[:, 150:300]) < cv2.norm(interlaced, expected) / 3
    assert np.array_equal(deinterlace(interlaced, is_flagged=True)[:, 360:], expected[:, 360:])


def test_progressive_frames_are_not_deinterlaced():
    for image in (np.ascontiguousarray(portrait()[:480]), cv2.GaussianBlur(noise((640, 480)), (3, 3), 0.5)):
        assert deinterlace(image, is_flagged=False) is image


def test_bt709_colors_are_decoded_with_their_own_matrix(tmp_path):
    planes = np.repeat(np.uint8([81, 120, 197]), [4096, 1024, 1024]).reshape(96, 64)  # RGB 200, 40, 60 in BT.709.
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, options={"qp": "0"})
        stream.width = stream.height = 64
        stream.codec_context.colorspace = 1
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")) + stream.encode())
    assert read_first_image(tmp_path / "a.mp4")[9, 9].tolist() == pytest.approx([60, 40, 200], abs=3)

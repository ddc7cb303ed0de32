"""From a photo to its plates: find, rectify, read."""

import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from gluon_models.data.text.margin import READING_MARGIN
from gluon_models.inference.predictor import Predictor
from gluon_models.pipelines.frame_edge import is_crop, room_around
from gluon_models.pipelines.plates.appearance import (
    OVEREXPOSED_LEVEL,
    expand_highlights,
    get_infrared_variants,
    is_monochrome,
    is_overexposed,
    plate_colour,
    unfold,
)
from gluon_models.results import Plate, Plates, Text
from gluon_models.tasks.detection.detector import Detector
from gluon_models.tasks.text.reader import SURE, Reader
from gluon_models.utils.errors import UserError
from gluon_models.utils.geometry import areas, bounding_boxes, box_corners, centres, enlarge, intersections
from gluon_models.utils.image import Size, rectify, resize, size_of

FINEST_SCALE = 0.4  # Shows a plate 60 pixels wide at 24, which the finder sees well.
CLOSE_UP, CLOSE_UP_PLATE = (192, 128), (100, 38)  # The frame of the second look, and the plate's size in it.
_CLOSE_UP_CORNERS = box_corners(np.array([0, 0, *CLOSE_UP], np.float32))
SLANTED = math.radians(12)
CANDIDATE, CONFIRMED = 0.45, 0.65  # The finder's scores: to look closer, and to read.
MAX_CANDIDATES = 64
# As shares of a plate's width or height: what counts as at the frame's edge, the most of its height that may lie
# beyond, and how much more of its width it must be able to lose.
AT_EDGE, MOST_OVERHANG, TRIM = 0.14, 0.2, 0.05
EDGE_SCORE, TRIMMED_SCORE = 0.9, 0.8
MIN_RETRY_SCORE = 0.8  # For a reading upside down or from a second search: each retry risks a false text.


class PlatePipeline(Predictor[Plates]):
    def __init__(self, finder: Detector, reader: Reader) -> None:
        if finder.spec.task != "detection" or not finder.spec.settings.get("corners") or reader.spec.task != "text":
            raise UserError("The plate pipeline needs a plate_finder as its finder, and a crnn as its reader.")
        self.finder, self.reader = finder, reader
        self.spec = replace(finder.spec, arch="plate", task="plates", threshold=0.15)

    def _predict(self, image: np.ndarray, threshold: float) -> Plates:
        plates = self._find_plates(image, image, threshold)
        is_certain = plates and plates[-1].score >= SURE
        if is_certain or not is_monochrome(image) or image.max() < OVEREXPOSED_LEVEL:
            return plates
        plates += self._find_plates(image, expand_highlights(image), max(threshold, MIN_RETRY_SCORE))
        best_plates = Plates()
        for plate in sorted(plates, key=lambda plate: -plate.score):
            if not _repeats(plate.box, best_plates):
                best_plates.append(plate)
        return best_plates

    def _find_plates(self, image: np.ndarray, finder_image: np.ndarray, threshold: float) -> Plates:
        """Locate plates in `finder_image`, and read them in `image`, which has the same size."""
        plates, cut = Plates(), Plates()
        for box in self._candidates(finder_image):
            if _repeats(box, plates + cut) or (corners := self._look_closer(finder_image, box)) is None:
                continue
            upright = self._read_plate(image, corners)
            plate = upright if upright.score >= SURE else self._resolve_orientation(image, finder_image, upright)
            if plate and plate.score >= threshold and not _repeats(plate.box, plates + cut):
                clipped = replace(plate, corners=plate.corners.clip(0, size_of(image)))
                (cut if self._may_be_cut(image, plate.corners, clipped) else plates).append(clipped)
        plates.sort(key=lambda plate: -plate.score)
        return plates

    def _read_plate(self, image: np.ndarray, corners: np.ndarray) -> Plate:
        text = self._read(image, corners)
        colour = None if _lacks_color(image, corners) else plate_colour(rectify(image, corners, (80, 20)), text.text)
        return Plate(text.text, text.score, colour, corners, text.char_scores)

    def _resolve_orientation(self, image: np.ndarray, finder_image: np.ndarray, plate: Plate) -> Plate | None:
        """Return a doubtful plate, or its reading upside down if that is clearly better; None if neither is clear."""
        outline = enlarge(np.roll(plate.corners, 2, axis=0), *np.divide(CLOSE_UP, CLOSE_UP_PLATE))
        if (corners := self._corners_within(finder_image, outline)) is None:
            return plate
        rotated = self._read_plate(image, corners)
        if rotated.score <= plate.score:
            return plate
        return rotated if rotated.score >= MIN_RETRY_SCORE else None

    def _candidates(self, image: np.ndarray) -> np.ndarray:
        """Return rough boxes, best first, from a pyramid whose last level shows the whole frame small."""
        size = np.array(size_of(image))
        side = max(size.max() * FINEST_SCALE, min(size.max(), 384), 128)
        boxes, scores = [], []
        while True:
            fitted: Size = tuple(np.ceil(size * side / size.max()).astype(int).tolist())
            image = resize(image, fitted)
            found = self.finder.detect(image, CANDIDATE, (-(-fitted[0] // 32) * 32, -(-fitted[1] // 32) * 32), False)
            boxes.append(found.boxes * np.tile(size / fitted, 2))
            scores.append(found.scores)
            if side <= 160:
                return np.concatenate(boxes)[np.argsort(-np.concatenate(scores))[:MAX_CANDIDATES]]
            side = max(side / 3.5, 160)

    def _look_closer(self, image: np.ndarray, box: np.ndarray) -> np.ndarray | None:
        """Return the exact corners of the plate at `box`, or None if there is none after all."""
        scale = max((box[2] - box[0]) / CLOSE_UP_PLATE[0], (box[3] - box[1]) / (0.7 * CLOSE_UP[1]))
        origin = centres(box) - np.array(CLOSE_UP) * scale / 2
        corners = self._corners_within(image, _CLOSE_UP_CORNERS * scale + origin)
        if corners is None or _slant(corners) < SLANTED:
            return corners
        # The finder is most exact on an upright plate, so it looks again with the slant taken out.
        straightened = self._corners_within(image, enlarge(corners, *np.divide(CLOSE_UP, CLOSE_UP_PLATE)))
        return corners if straightened is None else straightened

    def _corners_within(self, image: np.ndarray, outline: np.ndarray) -> np.ndarray | None:
        """Return the corners of the plate in the middle of the quadrilateral `outline`, if there is one."""
        found = self.finder.detect(rectify(image, outline, CLOSE_UP), CONFIRMED, CLOSE_UP)
        found = found[(abs(centres(found.boxes) * 2 / CLOSE_UP - 1) < 0.4).all(1)]
        if not len(found) or found.corners is None:
            return None
        to_image = cv2.getPerspectiveTransform(_CLOSE_UP_CORNERS, outline.astype(np.float32))
        return cv2.perspectiveTransform(found.corners[:1], to_image)[0]

    def _read(self, image: np.ndarray, corners: np.ndarray) -> Text:
        views = self._views(image, corners)
        if _lacks_color(image, corners) and is_overexposed(rectify(image, corners, (80, 20))):
            views = (variant for view in views for variant in get_infrared_variants(view))
        return self.reader.read(views)

    def _views(self, image: np.ndarray, corners: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the plate with several margins, as one row and, if its shape allows, as two."""
        width, height = size = self.reader.spec.input_size
        could_have_two_rows = math.dist(corners[0], corners[1]) < 2.9 * math.dist(corners[0], corners[3])
        for margin in (READING_MARGIN, (1.12, 1.25), (0.99, 1.0)):
            outline = enlarge(corners, *margin)
            yield rectify(image, outline, size)
            if could_have_two_rows:
                yield unfold(rectify(image, outline, (width, 2 * height)))

    def _may_be_cut(self, image: np.ndarray, corners: np.ndarray, plate: Plate) -> bool:
        """Return whether the frame's edge may have taken enough of a plate to change its text."""
        box, width, height = bounding_boxes(corners), math.dist(*corners[:2]), math.dist(*corners[1:3])
        left, above, right, below = room_around(box, size_of(image)) / [width, height, width, height]
        if min(left, above, right, below) >= AT_EDGE or is_crop(box, size_of(image)):
            return False
        if plate.score < EDGE_SCORE or min(above, below) < -MOST_OVERHANG:
            return True
        if min(left, right) >= AT_EDGE:
            return False
        if plate.colour == "green" and len(plate.text) == 7 and not plate.text.startswith("民航"):
            return True  # A new-energy plate has 8 characters, and any 7 of them look like a whole plate.
        # The finder ends a plate at the frame's side, whole or not, and half a 0 reads as a sure C. But only a
        # character that is nearly whole reads the same once a little more is gone.
        trim_left, trim_right = (math.ceil(TRIM * width) if room < AT_EDGE else 0 for room in (left, right))
        trimmed = self._read(image[:, trim_left : image.shape[1] - trim_right], corners - [trim_left, 0])
        return trimmed.text != plate.text or trimmed.score < TRIMMED_SCORE


def _lacks_color(image: np.ndarray, corners: np.ndarray) -> bool:
    """A white plate is not monochrome in a color scene, nor is a blue plate in a gray scene."""
    return is_monochrome(image) and is_monochrome(rectify(image, corners, (80, 20)))


def _slant(corners: np.ndarray) -> float:
    """Return the greater of the angles by which a plate's rows slope and its characters lean."""
    top_left, top_right, bottom_right, bottom_left = corners
    along, down = top_right - top_left + bottom_right - bottom_left, bottom_left - top_left + bottom_right - top_right
    return max(abs(math.atan2(along[1], along[0])), abs(math.atan2(down[0], down[1])))


def _repeats(box: np.ndarray, plates: list[Plate]) -> bool:
    if not plates:
        return False
    others = bounding_boxes(np.array([plate.corners for plate in plates]))
    return bool((intersections(box[None], others) > 0.5 * np.minimum(areas(box), areas(others))).any())

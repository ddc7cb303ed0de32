"""Wildcards that the shell has not expanded, as on Windows."""

import pytest
from helpers import save_image

import gluon_models as gm
from gluon_models.video.sources import find_sources


@pytest.mark.parametrize(
    ("pattern", "expected_names"),
    [
        ("*.jpg", ["a2.jpg", "a10.jpg"]),
        ("a?.*", ["a2.jpg", "a3.png"]),
        ("day[1]/*.jpg", ["b.jpg"]),
        ("day*", ["b.jpg"]),
        ("**", ["a2.jpg", "a3.png", "a10.jpg", "b.jpg"]),
    ],
)
def test_wildcards_are_expanded_in_natural_order(tmp_path, pattern, expected_names):
    for name in ("a10.jpg", "a2.jpg", "a3.png", "day[1]/b.jpg"):
        save_image(tmp_path / name)
    assert [str(source.name) for source in find_sources([str(tmp_path / pattern)])] == expected_names


def test_a_pattern_without_a_match_is_an_error(tmp_path):
    with pytest.raises(gm.UserError, match=r"\*\.jpg: no such file"):
        find_sources([str(tmp_path / "*.jpg")])

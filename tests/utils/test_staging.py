import pytest
from helpers import write

import gluon_models as gm
from gluon_models.utils.files import staged_folder


def test_a_second_writer_is_refused_and_deletes_nothing(tmp_path):
    output_directory = tmp_path / "out"
    with staged_folder(output_directory) as staging_directory:
        write(staging_directory / "first.jpg", "first")
        for _ in range(2):  # A refused writer must not remove the lock.
            with pytest.raises(gm.UserError, match="another command is writing"), staged_folder(output_directory):
                pass
    assert [path.name for path in output_directory.iterdir()] == ["first.jpg"]


def test_the_files_of_a_killed_writer_are_discarded(tmp_path):
    write(tmp_path / ".partial/lock", "")
    write(tmp_path / ".partial/files/stale.jpg", "stale")
    with staged_folder(tmp_path) as staging_directory:
        write(staging_directory / "new.jpg", "new")
    assert [path.name for path in tmp_path.iterdir()] == ["new.jpg"]

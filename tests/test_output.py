import os
import stat
import sys

import pytest

from dare import DareError
from dare.output import new_file, new_folder

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes and no named pipes")


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def test_a_folder_that_exists_is_filled_without_writing_beside_it(tmp_path):
    """It may be a mounted disk, or a home whose parent is closed to the user."""
    (tmp_path / "out").mkdir()
    with new_folder(tmp_path / "out") as draft:
        (draft / "a.txt").write_text("new")
        assert list(tmp_path.iterdir()) == [tmp_path / "out"]
    assert names(tmp_path) == ["out", "out/a.txt"]


def test_a_folder_that_another_run_fills_meanwhile_is_kept(tmp_path):
    with pytest.raises(DareError, match="already exists"), new_folder(tmp_path / "out") as slow:
        (slow / "a.txt").write_text("slow")
        with new_folder(tmp_path / "out") as quick:
            (quick / "a.txt").write_text("quick")
    assert names(tmp_path) == ["out", "out/a.txt"] and (tmp_path / "out" / "a.txt").read_text() == "quick"


@pytest.mark.parametrize("new", [new_file, new_folder])
def test_a_missing_input_is_not_blamed_on_the_output(tmp_path, new):
    with pytest.raises(DareError, match=r"Cannot read .*list\.txt: No such"), new(tmp_path / "a" / "out"):
        (tmp_path / "list.txt").read_text()
    assert names(tmp_path) == []


@pytest.mark.parametrize("new", [new_file, new_folder])
def test_a_tilde_makes_no_folder_of_that_name(tmp_path, monkeypatch, new):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DareError, match="home folder"), new("~/out"):
        pytest.fail("It was let through.")


@posix
def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "a.txt").touch(0o600)
    with new_file(tmp_path / "a.txt", overwrite=True) as draft:
        draft.write_text("one")
    with new_folder(tmp_path, overwrite=True) as draft:
        (draft / "a.txt").write_text("two")
    assert stat.S_IMODE((tmp_path / "a.txt").stat().st_mode) == 0o600 and (tmp_path / "a.txt").read_text() == "two"


@posix
@pytest.mark.parametrize("make", ["mkdir", "mkfifo"])
def test_only_a_file_is_replaced_by_a_file_and_that_is_known_before_the_work(tmp_path, make):
    getattr(os, make)(tmp_path / "out")
    with pytest.raises(DareError, match="folder or a device"), new_file(tmp_path / "out", overwrite=True):
        pytest.fail("It was let through.")

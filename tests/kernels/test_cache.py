"""Nothing that happens to the cache of compiled code stops a kernel."""

import errno
from pathlib import Path

import numba
import pytest

from dare.kernels.compile import kernel


def doubled(number):
    return 2 * number


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


HARMS = {
    "emptied": lambda whole: b"",
    "cut short": lambda whole: whole[: len(whole) // 2],
    "zeroed inside": lambda whole: whole[: len(whole) // 3] + bytes(40) + whole[len(whole) // 3 + 40 :],
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_rebuilt(folder, files, harm):
    assert kernel(doubled)(2) == 4
    (file,) = folder.rglob(files)
    file.write_bytes(HARMS[harm](file.read_bytes()))
    rebuilt, loaded = kernel(doubled), kernel(doubled)
    assert (rebuilt(3), loaded(4)) == (6, 8)
    assert (len(rebuilt.stats.cache_hits), len(loaded.stats.cache_hits)) == (0, 1)


def test_a_full_disk_costs_only_time(folder, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._open_for_write", full)
    assert kernel(doubled)(2) == 4
    assert "No space left on device" in caplog.text
    assert not list(Path(folder).rglob("*.nb?"))

"""Writing a file or folder so that it appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dare.errors import DareError

PathLike = str | os.PathLike[str]


def refuse_existing(path: PathLike, overwrite: bool) -> None:
    """Refuse a file that may not be written here."""
    if Path(path).exists() and not Path(path).is_file():
        raise DareError(f"{Path(path)} is a folder or a device, and this output is a file.\nChoose another name.")
    if Path(path).exists() and not overwrite:
        raise _taken(path)


def refuse_input(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is one of the inputs, under any name."""
    if output.exists() and any(path and path.exists() and path.samefile(output) for path in inputs):
        raise DareError(f"{output} is an input, and would be written over.\nChoose another name.")


def _taken(path: PathLike) -> DareError:
    return DareError(f"{path} already exists.\nChoose another name, or pass --overwrite (overwrite=True in Python).")


def _target_of(path: PathLike) -> Path:
    if Path(path).parts[:1] == ("~",):
        raise DareError(f"{path} starts with a ~ that nothing has expanded.\nWrite out the home folder's name.")
    return Path(os.path.realpath(path))


@contextmanager
def _workroom(folder: Path, target: Path) -> Iterator[Path]:
    """A hidden folder in `folder` for the drafts of `target`. It goes afterwards, with any parent that stayed empty."""
    room, missing = folder / f".dare-draft-{secrets.token_hex(4)}", []
    try:
        missing = [parent for parent in room.parents if not parent.exists()]
        room.mkdir(parents=True)
        yield room
    except OSError as error:
        culprit = Path(error.filename) if isinstance(error.filename, str) else target
        is_output = culprit.is_relative_to(room) or culprit.is_relative_to(target) or culprit in room.parents
        what = f"write {target}" if is_output else f"read {culprit}"
        raise DareError(f"Cannot {what}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(room, ignore_errors=True)
        with suppress(OSError):  # Only empty folders go.
            for parent in missing:
                parent.rmdir()


def _put(draft: Path, target: Path) -> None:
    with suppress(OSError):  # A scan that was kept private stays so. There may be no old file, or no modes.
        shutil.copymode(target, draft)
    draft.replace(target)


@contextmanager
def new_file(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a draft path of the same name to write to. It becomes `path` on success and is removed on failure."""
    target = _target_of(path)
    refuse_existing(path, overwrite)
    with _workroom(target.parent, target) as room:
        yield (draft := room / Path(path).name)
        refuse_existing(path, overwrite)
        _put(draft, target)


@contextmanager
def new_folder(path: PathLike, *, overwrite: bool = False, outdated: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a draft folder whose files move into `path` on success.

    Files of other names there are kept, unless they match a pattern in `outdated`.
    """
    target = _target_of(path)
    if target.exists() and not target.is_dir():
        raise DareError(f"{path} is a file, and this output is a folder.\nChoose another name.")

    def refuse_filled() -> None:
        if not overwrite and target.is_dir() and any(not file.name.startswith(".") for file in target.iterdir()):
            raise _taken(path)

    refuse_filled()
    # A folder that exists may be a mounted disk, or the only place that the user may write.
    with _workroom(target if target.is_dir() else target.parent, target) as draft:
        yield draft
        refuse_filled()
        if not target.exists():
            draft.rename(target)
            return
        made = [file.relative_to(draft) for file in sorted(draft.rglob("*"))]
        old = {file.relative_to(target) for pattern in outdated for file in target.glob(pattern)}
        for name in made:
            if (draft / name).is_dir():
                (target / name).mkdir(exist_ok=True)
            else:
                _put(draft / name, target / name)
        for name in old.difference(made):
            (target / name).unlink()

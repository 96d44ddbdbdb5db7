"""Writing a file or folder so that it appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dare.errors import DareError

PathLike = str | os.PathLike[str]


def refuse_existing(path: PathLike, overwrite: bool) -> None:
    if not overwrite and Path(path).exists():
        raise DareError(f"{path} already exists.\nChoose another name, or pass --overwrite (overwrite=True in Python).")


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    # The draft keeps the target's name at its end, for writers that choose a format by suffix.
    draft = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    new_parents = [parent for parent in target.parents if not parent.exists()]
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
    except OSError as error:
        raise DareError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        elif draft.exists():
            draft.unlink()
        with suppress(OSError):  # Only empty folders go.
            for parent in new_parents:
                parent.rmdir()


@contextmanager
def new_file(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a draft path to write to. It becomes `path` on success and is removed on failure."""
    refuse_existing(path, overwrite)
    target = Path(path).resolve()
    with _draft_of(target) as draft:
        yield draft
        refuse_existing(path, overwrite)
        draft.replace(target)


@contextmanager
def new_folder(path: PathLike, *, overwrite: bool = False, outdated: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a draft folder whose files move into `path` on success.

    Files of other names there are kept, unless they match a pattern in `outdated`.
    """
    target = Path(path).resolve()
    if target.is_file():
        raise DareError(f"{path} is a file, and this output is a folder.\nChoose another name.")
    if target.is_dir() and any(target.iterdir()):
        refuse_existing(path, overwrite)
    with _draft_of(target) as draft:
        draft.mkdir()
        yield draft
        target.mkdir(exist_ok=True)
        for old in [file for pattern in outdated for file in target.glob(pattern)]:
            old.unlink()
        for made in sorted(draft.rglob("*")):
            place = target / made.relative_to(draft)
            if made.is_dir():
                place.mkdir(exist_ok=True)
            else:
                made.replace(place)

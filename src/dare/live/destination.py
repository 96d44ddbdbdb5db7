"""The file that a recording goes to."""

from io import FileIO
from pathlib import Path

from dare.errors import DareError
from dare.live.network import Running
from dare.output import PathLike
from dare.store.exam import Exam
from dare.store.file import claim


class ExamFile(Running):
    """Claims `path` at once. If no frame comes, it leaves no empty exam there, and an old one as it was."""

    def __init__(
        self, path: PathLike, *, append: bool = False, overwrite: bool = False, memory_mb: float | None = None
    ) -> None:
        self.path, self._memory_mb = Path(path), memory_mb
        self._existed = self.path.exists()
        self._exam: Exam | None = None
        self._claim: FileIO | None = None
        if append and overwrite:
            raise DareError("Choose either --append or --overwrite.")
        if append or not self._existed:
            self._exam = Exam.record(self.path, append=append, memory_mb=memory_mb)
            return
        try:
            self._claim = claim(self.path)
        except OSError as error:
            raise DareError(f"Cannot write {path}: {error.strerror}.") from error
        if not overwrite:
            self._claim.close()
            raise DareError(
                f"{path} already exists.\nChoose another name, or pass --append or --overwrite (=True in Python)."
            )

    @property
    def exam(self) -> Exam:
        """The exam to append to. Asking for it is what replaces an old one."""
        if self._exam is None:
            assert self._claim
            self._claim.close()
            self._exam = Exam.record(self.path, overwrite=True, memory_mb=self._memory_mb)
        return self._exam

    def close(self) -> None:
        if self._claim:
            self._claim.close()
        if self._exam is not None:
            if self._existed or len(self._exam.snapshot.store.sizes()):
                self._exam.close()
            else:
                self._exam.discard()

"""Opening the exam at either end, so that the same command carries on after a restart."""

from pathlib import Path

from dare.link.invitation import Invitation
from dare.live.destination import ExamFile
from dare.store.exam import Exam


def exam_file(path: Path, invitation: Path, *, append: bool, overwrite: bool) -> ExamFile:
    """As `ExamFile`, except that an exam that was scanned under this invitation needs no `append`."""
    if not (append or overwrite) and path.is_file() and invitation.is_file():
        label, segments = Invitation.read(invitation).label, Exam.open(path).snapshot.segments
        # An exam without frames is what a kill leaves, if it comes before the first.
        append = not segments or any(segment.name.startswith(label) for segment in segments)
    return ExamFile(path, append=append, overwrite=overwrite)

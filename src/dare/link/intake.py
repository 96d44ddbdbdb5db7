"""What the sonographer's end makes of the frames that come over one connection."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dare.arrays import Array, Floats, Pixels
from dare.errors import DareError
from dare.geometry import checked_pose
from dare.link.messages import (
    MAX_PIECED_BYTES,
    PIECED,
    CodedFrame,
    ExamPlace,
    Likeness,
    LinkFault,
    Marks,
    Piece,
    Run,
    unpack,
    unpack_pose,
)
from dare.link.quality import loss_at
from dare.link.video import LOSSLESS, Framing, VideoDecoder, grey_of, inflate
from dare.live.shown import ShownFrame
from dare.store.origins import Origin
from dare.sweep import LOSSY, Sweep

ForExam = tuple[Sweep, Origin]


class Intake:
    def __init__(self, runs: list[Run], on_frame: Callable[[ShownFrame], None]) -> None:
        self._runs, self._on_frame = runs, on_frame
        self._live_video, self._pieced_video = VideoDecoder(), VideoDecoder()
        self._pieces = bytearray()
        self._lossless: ShownFrame | None = None

    def take(self, message: CodedFrame | Piece) -> ForExam | None:
        """Show what is to be shown, and return what is to be stored."""
        if isinstance(message, CodedFrame):
            shown, for_exam = self._decode(message, self._live_video)
            if shown:
                self._on_frame(self._best_for(shown, message.likeness))
            return for_exam
        self._pieces += message.data
        if len(self._pieces) > MAX_PIECED_BYTES:
            raise LinkFault(f"it sent a frame of more than {MAX_PIECED_BYTES:,} bytes")
        if not message.last:
            return None
        whole, self._pieces = self._pieces, bytearray()
        shown, for_exam = self._decode(unpack(whole, PIECED), self._pieced_video)
        self._lossless = shown or self._lossless
        return for_exam

    def marks(self, message: Marks) -> tuple[str, Array]:
        """The source, and the code of each of its frames."""
        return self._source(message.run), np.frombuffer(inflate(message.codes, message.count), np.uint8)

    def _source(self, run: int) -> str:
        if run >= len(self._runs):
            raise LinkFault("it named a run that it did not list")
        return self._runs[run].name

    def _best_for(self, live: ShownFrame, likeness: Likeness) -> ShownFrame:
        if self._lossless is None or likeness == Likeness.DIFFERENT:
            return live
        if likeness == Likeness.IDENTICAL:
            return replace(live, pixels=self._lossless.pixels, lossless=self._lossless.lossless)
        return self._lossless

    def _decode(self, coded: CodedFrame, video: VideoDecoder) -> tuple[ShownFrame | None, ForExam | None]:
        pixels, framing = video.decode(coded)
        pose = None if coded.image_to_world is None else unpack_pose(coded.image_to_world, checked_pose)
        shown = for_exam = None
        if coded.place and pose is not None:
            try:
                for_exam = self._for_exam(pixels, framing, pose, coded.place, coded.quantizer)
            except DareError as error:
                raise LinkFault(f"it sent a frame that cannot be stored ({error})") from error
        if coded.captured_s is not None:
            shown = ShownFrame(
                pixels=pixels,
                mask=framing.mask,
                probe=framing.probe,
                image_to_world=pose,
                as_of_s=coded.captured_s,
                problem=coded.problem,
                lossless=coded.quantizer == LOSSLESS,
            )
        return shown, for_exam

    def _for_exam(self, pixels: Pixels, framing: Framing, pose: Floats, place: ExamPlace, quantizer: int) -> ForExam:
        name, values = self._source(place.run), {**place.values, LOSSY: loss_at(quantizer)}
        sweep = Sweep(
            grey_of(pixels)[None],
            pose[None],
            None if math.isnan(place.timestamp_s) else [place.timestamp_s],
            framing.mask,
            probe=framing.probe,
            name=name,
            values={key: [value] for key, value in values.items()},
        )
        return sweep, Origin(source=name, pass_number=place.pass_number, number=place.number)

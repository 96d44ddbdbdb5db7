"""`dare send`"""

import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dare.cli.live_options import DEFAULT_PORT, LiveCommand, Receiving, live_session, receives_frames
from dare.cli.options import Json, Overwrite
from dare.cli.terminal import show
from dare.errors import DareError

if TYPE_CHECKING:
    from dare.link import LinkSender
    from dare.live.recorder import Recorder

_STEERING_PORT = 18946
_MEMORY_MB = 500
"""Frames are only read again for the backlog, so few need to stay in memory."""


@receives_frames
def command(
    invitation: Annotated[Path, typer.Argument(help="The file that the sonographer's --invite wrote.")],
    receiving: Receiving,
    scanner: Annotated[str, typer.Option(metavar="HOST:PORT", help="PlusServer.")] = f"localhost:{DEFAULT_PORT}",
    to: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Dial this, in place of the invitation's address.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Keep a lossless exam here.")] = None,
    append: Annotated[bool, typer.Option("--append", help="Add to an exam from another invitation.")] = False,
    overwrite: Overwrite = False,
    steer: Annotated[bool, typer.Option("--steer", help="Ask for the sonographer's poses, and serve them.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Where --steer serves, on loopback.")] = _STEERING_PORT,
    duration_s: Annotated[float | None, typer.Option(min=0, help="Stop after this long. Default: at Ctrl-C.")] = None,
    reconnect: Annotated[bool, typer.Option(help="Whether to wait for the scanner to return when it hangs up.")] = True,
    as_json: Json = False,
) -> None:
    """Send PlusServer's frames to the sonographer's site, encrypted and fitted to the connection."""
    from dare.link import Invitation, LinkSender, SteeringServer
    from dare.link.carrying_on import exam_file
    from dare.link.invitation import OWNER_ONLY
    from dare.live.network import Address
    from dare.live.recorder import Recorder
    from dare.store.exam import Exam

    source = Address.parse(scanner)
    Invitation.read(invitation).refuse_expired()
    with suppress(OSError):  # A copy that came by mail or on a stick is readable by all.
        invitation.chmod(OWNER_ONLY)
    with ExitStack() as stack:
        session = stack.enter_context(live_session())
        server = stack.enter_context(SteeringServer(port)) if steer else None
        if output:
            exam = stack.enter_context(exam_file(output, invitation, append=append, overwrite=overwrite)).exam
        else:
            exam = Exam(_MEMORY_MB)
        sender = stack.enter_context(LinkSender(invitation, exam, to=to, on_pose=server.show if server else None))
        recorder = Recorder(
            source, exam, tracking=receiving, reconnect=reconnect, on_show=sender.show, name=sender.name
        )
        sender.problem = lambda: _problem_of(recorder)
        if server:
            typer.echo(f"Steering poses ready on {server.address}", err=as_json)
        interrupted = True
        try:
            interrupted = _scan(session, recorder, sender, duration_s)
        finally:  # What was recorded is sent, even if the disk then filled.
            delivered = _finish(session, sender, wait_for_link=not interrupted and _owes(recorder, sender))
    if sender.error:
        raise sender.error
    if not delivered and _owes(recorder, sender):
        advice = "Run the same command again to send them." if output else "Without -o, they were not kept."
        raise DareError(f"Stopped before all frames had arrived: the backlog was {sender.status.backlog}.\n{advice}")
    show(
        {"recorded": recorder.recorded, "without_pose": recorder.counts.without_pose},
        f"Sent {recorder.recorded} frames; {recorder.counts.without_pose} left out without a valid pose.",
        as_json,
    )


def _scan(session: LiveCommand, recorder: "Recorder", sender: "LinkSender", duration_s: float | None) -> bool:
    """Returns whether it was ended by Ctrl-C."""
    began_s = time.monotonic()

    def finished() -> bool:
        out_of_time = duration_s is not None and time.monotonic() > began_s + duration_s
        only_live = recorder.error is not None and recorder.connected  # A full disk need not end the live image.
        return out_of_time or (recorder.wait(0) and not only_live) or sender.error is not None

    with recorder:
        session.run(finished, lambda: f"{sender.status}; {recorder.recorded} recorded")
        return not finished()


def _finish(session: LiveCommand, sender: "LinkSender", *, wait_for_link: bool) -> bool:
    """Send the backlog. Returns whether every frame has arrived."""

    def finished() -> bool:
        return sender.delivered or sender.error is not None or not (wait_for_link or sender.status.connected)

    session.run(finished, lambda: f"Sending the rest, or Ctrl-C to give up: {sender.status}")
    return sender.delivered


def _owes(recorder: "Recorder", sender: "LinkSender") -> bool:
    """Whether there was anything to send."""
    return bool(recorder.recorded or sender.status.backlog)


def _problem_of(recorder: "Recorder") -> str | None:
    if recorder.error:
        return "Recording has stopped at the site."
    return recorder.lost if recorder.connected else "The site is not connected to its scanner."

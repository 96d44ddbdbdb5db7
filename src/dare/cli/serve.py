"""`dare serve`"""

import gc
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dare.cli.link_options import Inviting, invites
from dare.cli.live_options import DEFAULT_PORT, Host, Port, Receiving, RecorderStatus, live_session, receives_frames
from dare.cli.options import Device, MemoryMb, Method, Settings, parse_settings
from dare.errors import DareError

if TYPE_CHECKING:
    from dare.link import LinkReceiver

_THREAD_TURN_S = 2e-4
"""How long one thread may keep Python from another. At the usual 5 ms, a contact would wait for a recorded frame."""


@receives_frames
@invites
def command(
    path: Annotated[Path, typer.Argument(metavar="EXAM", help="The exam to serve.")],
    receiving: Receiving,
    inviting: Inviting | None,
    port: Port = DEFAULT_PORT,
    host: Host = "127.0.0.1",
    live: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Record from this PlusServer into the exam, new or not.")
    ] = None,
    pose_source: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Also fetch steering poses from this server.")
    ] = None,
    pose_name: Annotated[str | None, typer.Option(help="The transform to steer by. Default: the first.")] = None,
    device_to_world: Annotated[
        Path | None, typer.Option(help="A 4x4 from the device's frame to the patient's.")
    ] = None,
    probe_to_stylus: Annotated[
        Path | None, typer.Option(help="A 4x4 that places the probe on the device's handle.")
    ] = None,
    image_poses: Annotated[bool, typer.Option("--image-poses", help="Take poses as image_to_world.")] = False,
    stiffness_n_mm: Annotated[
        float | None, typer.Option(help="Of the skin. Default: fitted to the recorded force, or 0.5.")
    ] = None,
    max_force_n: Annotated[float, typer.Option(help="The most force that a contact asks for.")] = 20.0,
    previews_only: Annotated[
        bool, typer.Option("--previews-only", help="Send no confidence, coverage, contact or skin.")
    ] = False,
    drop_pass: Annotated[list[int] | None, typer.Option(help="Serve without this pass. The file keeps it.")] = None,
    method: Method = None,
    settings: Settings = None,
    device: Device = "auto",
    memory_mb: MemoryMb = None,
) -> None:
    """Answer each pose with a preview and its contact over OpenIGTLink, for 3D Slicer or a haptic device."""
    from dare.alignment.follower import Follower
    from dare.geometry import probe_to_world
    from dare.io.calibration_file import read_calibration
    from dare.live import Address, ExamFile, PreviewServer, Recorder, Steering
    from dare.live.poses import SteeringPose
    from dare.live.shown import ShownFrame
    from dare.skin.contact import Firmness
    from dare.store.exam import Exam
    from dare.volume import Volume

    scanner = None if live is None else Address.parse(live)
    if inviting:
        inviting.refuse_scanner(live, receiving)
        if inviting.steer and image_poses:
            raise DareError("--steer sends the probe's pose to the site, so it cannot go with --image-poses.")
    # With PlusServer not yet up, or on Windows, the port can be had, and the previews would be recorded as frames.
    for option, source in (("--live", live), ("--pose-source", pose_source)):
        if source and Address.parse(source) in {(name, port) for name in (host, "localhost", "127.0.0.1")}:
            raise DareError(
                f"Cannot listen on port {port}: that is where {option} {source} connects to.\n"
                "Give the previews another --port, such as 18945."
            )
    steering = Steering(
        name=pose_name,
        device_to_world=None if device_to_world is None else read_calibration(device_to_world),
        probe_to_stylus=None if probe_to_stylus is None else read_calibration(probe_to_stylus),
        rigid=not image_poses,
    )
    firmness = Firmness(stiffness_n_mm=stiffness_n_mm, max_force_n=max_force_n)
    with ExitStack() as stack:
        exam = (
            stack.enter_context(ExamFile(path, append=True, memory_mb=memory_mb)).exam
            if scanner or inviting
            else Exam.open(path, memory_mb)
        )
        for pass_id in dict.fromkeys(drop_pass or []):
            exam.drop_pass(pass_id, in_file=False)
        volume = Volume(exam, method, device, **parse_settings(settings))
        volume.firmness = firmness
        link: LinkReceiver | None = None

        def steer(pose: SteeringPose) -> None:
            if link:
                link.steer(probe_to_world(pose.to_world, (0, 0)))  # Exactly rigid, also if it was typed.

        server = PreviewServer(
            volume,
            port,
            host=host,
            steering=steering,
            pose_source=pose_source,
            on_pose=steer,
            previews_only=previews_only,
        )
        stack.enter_context(server)
        session = stack.enter_context(live_session())
        status: Callable[[], str] = str

        def catch_up() -> None:
            volume.refresh()
            server.refresh()

        def follow(frame: ShownFrame) -> None:
            if sweep := frame.as_sweep():
                follower.offer(sweep, time.monotonic() - frame.as_of_s)

        if scanner or inviting:
            follower = stack.enter_context(Follower(exam, catch_up))
        if scanner:
            recorder = Recorder(scanner, volume, on_growth=server.refresh, on_show=follow, tracking=receiving)
            status = RecorderStatus(stack.enter_context(recorder))
        if inviting:
            link = stack.enter_context(inviting.receiver(volume, on_frame=follow, on_growth=server.refresh))
            status = link.describe
        gc.freeze()  # A full collection of the compiler's objects would take longer than several previews.
        sys.setswitchinterval(_THREAD_TURN_S)
        typer.echo(f"Previews of {len(volume.snapshot)} frames ready on {server.address}")
        session.run(status=status)

"""Live use over loopback, with `dare serve` and `dare record` in processes of their own.

python -m benchmarks.live [SECONDS]: how long the run under load lasts. 300 writes 4.5 GB to the temporary folder.
Peak memory is read from /proc, so this needs Linux.
"""

import itertools
import json
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

import dare
from benchmarks.table import Row, timed
from benchmarks.workload import SHAPE, planes_near, poses_at, standard_sweep, textured_frames
from dare.geometry import image_to_probe, probe_to_world
from dare.live.codec import Message
from dare.live.contents import image_content, image_of, transform_content
from dare.live.network import Connection
from dare.store.exam import Exam, new_exam

FACE_PX = ((SHAPE[1] - 1) / 2, 0)


@contextmanager
def command(*arguments):
    line = [sys.executable, "-m", "dare", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


class Viewer:
    def __init__(self, process):
        self.process = process
        host, port = re.search(r"ready on (.*):(\d+)", process.stdout.readline()).groups()
        self.address = host, int(port)
        self.connection = Connection(socket.create_connection(self.address), host)
        images = self.connection.messages({"IMAGE"}, unused={"TRANSFORM", "SENSOR", "POLYDATA"})
        self.images = (image for image in images if image.name == "Preview")

    def send(self, probe, time_s=0.0):
        self.connection.send(Message("TRANSFORM", "Probe", transform_content(probe), time_s))

    def ask(self, probe):
        self.send(probe)
        return next(self.images)


@contextmanager
def serving(path, *options):
    with command("serve", path, "--port", 0, "--device", "cpu", *options) as process:
        viewer = Viewer(process)
        with closing(viewer.connection):
            yield viewer


class Scanner:
    """Stands in for PlusServer."""

    def __init__(self):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.address = "{}:{}".format(*self._socket.getsockname())

    def accept(self):
        with self._socket:
            self.connection = Connection(*self._socket.accept())

    def send(self, pixels, image_to_world):
        self.connection.send(Message("IMAGE", "Image_Reference", image_content(pixels, image_to_world), time.time()))


def ticks(rate_hz, duration_s):
    """Yield 0, 1, 2, ... at a steady rate, catching up after any delay."""
    start_s = time.perf_counter()
    for tick in range(round(rate_hz * duration_s)):
        time.sleep(max(0, start_s + tick / rate_hz - time.perf_counter()))
        yield tick


def latency_rows(path, count):
    volume = dare.load(path, device="cpu")
    recorded = volume.snapshot.image_to_world
    probes = probe_to_world(planes_near(recorded, count), FACE_PX).astype(np.float32).astype(np.float64)
    planes = probes @ image_to_probe(recorded[-1], FACE_PX)
    times_s = np.empty((count, 2))
    with serving(path) as viewer:
        for index in [*range(count)] * 2:  # the first round pages the frames in
            view, times_s[index, 0] = timed(lambda: volume.reslice(planes[index]))  # noqa: B023
            answer, times_s[index, 1] = timed(lambda: viewer.ask(probes[index]))  # noqa: B023
            assert np.array_equal(image_of(answer)[0], view.image)
    reslice_ms, served_ms = 1e3 * np.median(times_s, axis=0)
    note = f"{served_ms:.2f} ms against {reslice_ms:.2f} ms"
    yield Row("Pose sent to image received, beyond the reslice, median", served_ms - reslice_ms, "ms", 1.5, note=note)


def pose_ages_ms(viewer, scanner, duration_s):
    """The probe goes on scanning at 60 frames a second, while a hand moves near its path at 1 kHz."""
    frames, scan = textured_frames(64), poses_at(np.linspace(0, 1, 1201))
    wobble = planes_near(np.eye(4)[None], 1)[0]
    hand = probe_to_world(poses_at(np.linspace(0, 1, 7001)), FACE_PX) @ probe_to_world(wobble, (0, 0))

    def feed():
        for tick in ticks(60, duration_s):
            scanner.send(frames[tick % len(frames)], scan[tick % len(scan)])

    def steer():
        for tick in ticks(1000, duration_s):
            viewer.send(hand[tick % len(hand)], time.time())
        viewer.send(hand[0], 1.0)

    with ThreadPoolExecutor() as pool:
        jobs = pool.submit(feed), pool.submit(steer)
        answers = itertools.takewhile(lambda image: image.timestamp_s != 1.0, viewer.images)
        ages_ms = np.array([1e3 * (time.time() - image.timestamp_s) for image in answers])
        for job in jobs:
            job.result()
    return ages_ms


def visibility_ms(viewer, scanner, count):
    """From sending a frame of a place that had none, to receiving it in the preview of a probe that rests there."""
    times_ms = []
    for index, pixels in enumerate(textured_frames(count, seed=1)):
        pose = poses_at(np.zeros(1))[0]
        pose[2, 3] += 200 + 20 * index
        viewer.send(probe_to_world(pose, FACE_PX), stamp_s := 2.0 + index)
        assert not image_of(next(image for image in viewer.images if image.timestamp_s == stamp_s))[0].any()
        time.sleep(1 / 60)
        start_s = time.perf_counter()
        scanner.send(pixels, pose)
        preview = image_of(next(viewer.images))[0]
        times_ms.append(1e3 * (time.perf_counter() - start_s))
        assert np.abs(preview - 1.0 * pixels).mean() < 1
    return np.array(times_ms)


def load_rows(path, duration_s, count):
    scanner, before = Scanner(), len(Exam.open(path).snapshot)
    with serving(path, "--live", scanner.address) as viewer:
        scanner.accept()
        ages_ms = pose_ages_ms(viewer, scanner, duration_s)
        time.sleep(1)
        visible_ms = visibility_ms(viewer, scanner, count)
    assert len(Exam.open(path).snapshot) == before + round(60 * duration_s) + count
    note = f"median {np.median(ages_ms):.1f} ms; {len(ages_ms) / duration_s:.0f} images/s for {duration_s:g} s"
    yield Row("Pose age at 1 kHz while recording, 99th percentile", np.percentile(ages_ms, 99), "ms", 16, note=note)
    fifths = [np.percentile(part, 99) for part in np.array_split(ages_ms, 5)]
    yield Row("The same in the last fifth of the run", fifths[-1], "ms", 16, note=f"first fifth {fifths[0]:.1f} ms")
    note = f"slowest of {count}: {visible_ms.max():.1f} ms"
    yield Row("New frame sent to visible in a preview, median", np.median(visible_ms), "ms", 20, note=note)


def recording_rows(path, duration_s):
    """A steady 60 frames a second, then the same in bursts of 30, then as fast as they are taken."""
    shape, count = (616, 820), 30 * round(2 * duration_s)
    frames, poses = textured_frames(30, shape), poses_at(np.linspace(0, 1, 3 * count), shape)
    scanner, sent = Scanner(), itertools.count()
    with command("record", scanner.address, "-o", path, "--no-reconnect", "--json") as process:
        scanner.accept()

        def send(rate_hz, burst):
            for _ in ticks(rate_hz / burst, count / rate_hz):
                for index in itertools.islice(sent, burst):
                    scanner.send(frames[index % len(frames)], poses[index])

        send(60, 1)
        send(60, 30)
        start_s = time.perf_counter()
        send(1e6, 1)
        scanner.connection.end(socket.SHUT_WR)
        recorded = json.load(process.stdout)["recorded"]
        flat_out_s = time.perf_counter() - start_s
    snapshot = Exam.open(path).snapshot
    whole = sum(np.array_equal(snapshot.frame(index), frames[index % len(frames)]) for index in range(recorded))
    yield Row(
        "Frames of 820x616 lost at 60 a second, steady and in bursts", 3 * count - whole, "", 0, note=f"of {3 * count}"
    )
    yield Row(
        "Fastest recording of 820x616", count / flat_out_s, "frames/s", at_least=60, note="up to the command's exit"
    )


def paging_rows(path, sweep, count):
    """Ten times the standard workload: its frames over and over, along a path ten times as long."""
    poses = poses_at(np.linspace(0, 1, 10 * len(sweep)), length_mm=600)
    with new_exam(path) as exam:
        for part in np.split(poses, 10):
            exam.append(dare.Sweep(sweep.frames, part), continues=True)
    budget_mb, probes = path.stat().st_size / 4e6, probe_to_world(planes_near(poses, count), FACE_PX)
    with serving(path, "--memory-mb", 16 * budget_mb) as viewer:
        expected = [viewer.ask(probe).content for probe in probes]
    with serving(path, "--memory-mb", budget_mb) as viewer:
        answers, times_s = zip(*(timed(lambda: viewer.ask(probe).content) for probe in probes), strict=True)  # noqa: B023
        peak_mb = (
            int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{viewer.process.pid}/status").read_text())[1]) * 1.024e-3
        )
    differing = sum(bytes(one) != bytes(other) for one, other in zip(expected, answers, strict=True))
    note = f"an exam of {4 * budget_mb:,.0f} MB; median {1e3 * np.median(times_s):.1f} ms per jump to a random place"
    yield Row(
        "Peak memory, serving 10x the workload on a quarter of its size", peak_mb, "MB", round(budget_mb), note=note
    )
    yield Row("Previews that differ from those with no such budget", differing, "", 0, note=f"of {count}")


def rows(duration_s=20.0, frames=1200, count=200):
    sweep = standard_sweep(frames)
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "exam.dare"
        with new_exam(path) as exam:
            exam.append(sweep)
        yield from latency_rows(path, count)
        yield from load_rows(path, duration_s, count // 4)
        path.unlink()
        yield from recording_rows(path, min(duration_s, 4))
        path.unlink()
        yield from paging_rows(path, sweep, count)


if __name__ == "__main__":
    for row in rows(*map(float, sys.argv[1:2])):
        print(row, flush=True)

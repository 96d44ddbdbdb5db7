"""The link between two sites, beside raw OpenIGTLink on the same shaped connection.

python -m benchmarks.link [good] [thin] [outage] [resting] [cpu] [soak] [--data leg|liver] [--packets]

A stand-in for PlusServer plays a recording in a loop, at 30 frames a second, to `dare send` in a process of its own.
Ages run from the moment that the scanner sent a frame, by the one clock that both ends share here. With `--packets`,
real packets are shaped and dropped in place of the relay's stream. `soak` runs only if named, and writes up to 10 GB.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import psutil
from skimage.metrics import structural_similarity

import dare
from benchmarks import packets
from benchmarks.table import Row
from dare.link import Conditions, LinkReceiver, Relay
from dare.live import FrameReceiver
from dare.live.codec import Message
from dare.live.contents import image_content
from dare.live.network import LOOPBACK, Connection, spawn
from dare.store.exam import Exam
from tests.conftest import DATA

RATE_HZ = 30
GOOD = Conditions(mbit_s=5, round_trip_s=0.3)
THIN = Conditions(mbit_s=1, round_trip_s=0.6, loss=0.005)
SETTLING_S = 1.0
"""Left out of the live figures: the site holds its first frames back while it finds the picture area."""
FRESH_S = 0.35
"""The picture on show is fresh if it is at most this much older than the one-way delay."""

Network = namedtuple("Network", "host shape")
"""Where servers listen, and what makes a shaped way to one of them."""
Arrival = namedtuple("Arrival", "at_s age_s lossless")


@cache
def recording(name):
    """(frames, poses), unmasked."""
    if name == "liver":
        sweeps = [dare.read_sweep(DATA / "liver/sweep.mp4", poses=DATA / "liver/poses.csv", pixel_mm=0.314818)]
    else:
        sweeps = [dare.read_sweep(DATA / f"leg/pass{n}", poses=DATA / f"leg/pass{n}/poses.csv") for n in range(3)]
    frames = np.concatenate([sweep.frames for sweep in sweeps])
    if name == "large":  # Tiled, since an enlarged picture would be smooth, and easier to code.
        frames = np.ascontiguousarray(np.tile(frames, (1, 2, 2))[:, :616, :820])
    return frames, np.concatenate([sweep.image_to_world for sweep in sweeps])


class LoopingScanner:
    def __init__(self, name, host=LOOPBACK):
        self._frames, self._poses = recording(name)
        self._socket = socket.create_server((host, 0))
        self._socket.settimeout(60)
        self.address = self._socket.getsockname()
        self.sent = []
        """(when, pixels, image_to_world)"""

    def accept(self):
        with self._socket:
            self._connection = Connection(*self._socket.accept())
        self.start_s = time.monotonic()

    def play(self, seconds, resting=False):
        noise = np.random.default_rng(0).integers(-3, 4, (8, *self._frames.shape[1:]), np.int16)
        _, last_pixels, last_pose = self.sent[-1] if resting else (None, None, None)
        for _ in range(round(seconds * RATE_HZ)):
            lap, index = divmod(count := len(self.sent), len(self._frames))
            pixels, pose = self._frames[index], self._poses[index].copy()
            pose[2, 3] += 0.01 * lap  # so that a pose names one frame
            if resting:
                pixels, pose = np.clip(last_pixels + noise[count % 8], 0, 255).astype(np.uint8), last_pose
            time.sleep(max(0, (due_s := self.start_s + count / RATE_HZ) - time.monotonic()))
            self.sent.append((due_s, pixels, pose))
            if not self._connection.send(Message("IMAGE", "Image_Reference", image_content(pixels, pose), due_s)):
                return

    def frame_at(self, image_to_world):
        """(when it was sent, pixels)"""
        corner_mm = image_to_world[:3, 3]
        at_s, pixels, _ = next(each for each in reversed(self.sent) if np.abs(each[2][:3, 3] - corner_mm).max() < 2e-3)
        return at_s, pixels

    def close(self):
        self._connection.close()


class Trial:
    """A scanner, `dare send`, the shaped link, and the sonographer's end."""

    def __init__(self, name, conditions, network, stack):
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.scanner, self.arrivals, self._samples = LoopingScanner(name), [], []
        self.exam = stack.enter_context(Exam.record(self.folder / "received.dare", memory_mb=1000))
        invitation = self.folder / "invite.dare-link"
        self.receiver = LinkReceiver(invitation, self.exam, listen=(network.host, 0), on_frame=self._show)
        stack.enter_context(self.receiver)
        self.link = stack.enter_context(network.shape(self.receiver.address, conditions))
        options = ["--scanner", "{}:{}".format(*self.scanner.address), "--to", self.link.address]
        command = [sys.executable, "-m", "dare", "send", invitation, *options, "-o", self.folder / "site.dare"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.sender = stack.enter_context(subprocess.Popen(list(map(str, command)), **quiet))
        stack.callback(self.sender.kill)
        wait_for(lambda: self.receiver.status.connected)
        self.scanner.accept()
        stack.callback(self.scanner.close)

    def _show(self, frame):
        now_s, (sent_s, pixels) = time.monotonic(), self.scanner.frame_at(frame.image_to_world)
        self.arrivals.append(Arrival(now_s, now_s - sent_s, frame.lossless))
        if len(self.arrivals) % 7 == 0 and len(self._samples) < 60:
            self._samples.append((frame, pixels))

    def complete_after_s(self):
        """From the last frame, until the exam has every one in its place. It is first asked after a second."""
        ended_s = self.scanner.sent[-1][0]
        time.sleep(max(0, ended_s + SETTLING_S - time.monotonic()))
        count = len(Exam.open(self.folder / "site.dare").snapshot.as_recorded)
        assert count > 0.99 * len(self.scanner.sent)  # The site leaves out a frame whose pose is implausible.
        while (stored := len(self.exam.snapshot.as_recorded)) < count:
            wait_for(lambda: len(self.exam.snapshot.as_recorded) > stored, 30)
        return time.monotonic() - ended_s

    def ssim(self):
        """Of the live image, within the picture area."""
        scores = []
        for frame, pixels in self._samples:
            area = np.ones(pixels.shape, bool) if frame.mask is None else frame.mask
            scores.append(structural_similarity(frame.pixels, pixels * area, full=True)[1][area].mean())
        return np.mean(scores)

    def preview_ncc(self):
        """The least, over poses between recorded ones, of previews from the two exams."""
        self.sender.send_signal(signal.SIGKILL)
        self.sender.wait()
        theirs, ours = dare.load(self.folder / "site.dare"), dare.Volume(self.exam)
        poses, scores = theirs.snapshot.image_to_world, []
        for index in np.linspace(2, min(len(poses), 130) - 3, 20).astype(int):
            one, other = (volume.reslice((poses[index] + poses[index + 1]) / 2) for volume in (theirs, ours))
            scores.append(np.corrcoef(one.image[one.covered], other.image[one.covered])[0, 1])
        return min(scores)


@contextmanager
def trial(name, conditions, network):
    with ExitStack() as stack:
        yield Trial(name, conditions, network, stack)


def wait_for(condition, seconds=60):
    deadline_s = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.01)


def live_figures(arrivals, start_s, seconds):
    """Frames a second, and their ages, of those that the scanner sent in this time."""
    at_s, ages_s, _ = np.array(arrivals).T
    numbers, first = np.unique(np.rint((at_s - ages_s - start_s) * RATE_HZ), return_index=True)
    ages_s = ages_s[first[(numbers >= 0) & (numbers < seconds * RATE_HZ - 0.5)]]
    return len(ages_s) / seconds, ages_s


def raw_row(title, name, conditions, network, seconds=6):
    scanner, ages_s = LoopingScanner(name, network.host), []
    with (
        network.shape(scanner.address, conditions) as link,
        FrameReceiver(link.address, lambda frame: ages_s.append(time.monotonic() - frame.timestamp_s)),
    ):
        scanner.accept()
        with closing(scanner):
            player = spawn("scanner", scanner.play, seconds)
            time.sleep(seconds)
            note = f"the newest is {ages_s[-1]:.1f} s old after {seconds} s" if ages_s else f"none in {seconds} s"
            row = Row(f"{title}: raw OpenIGTLink", len(ages_s) / seconds, "frames/s", note=note)
        player.join()
    return row


def good(names, network, seconds=10):
    for name in names:
        title = f"5 Mbit/s, 300 ms, {name}"
        with trial(name, GOOD, network) as run:
            run.scanner.play(seconds)
            complete_s = run.complete_after_s()
            rate_hz, ages_s = live_figures(run.arrivals, run.scanner.start_s + SETTLING_S, seconds - SETTLING_S - 0.1)
            yield Row(f"{title}: live", rate_hz, "frames/s", at_least=29)
            yield Row(f"{title}: age, 95th percentile", 1e3 * np.percentile(ages_s, 95), "ms", at_most=250)
            yield Row(f"{title}: SSIM", run.ssim(), "", at_least=0.92)
            yield Row(f"{title}: exam complete after", complete_s, "s", at_most=2)
            yield Row(f"{title}: NCC of previews", run.preview_ncc(), "", at_least=0.98, note="the least of 20")
        yield raw_row(title, name, GOOD, network)


def ages_on_show_s(arrivals, start_s, stop_s):
    """(times, age of the picture that is on show then), which goes on growing while no frame comes."""
    at_s, age_s, _ = np.array(arrivals).T
    times_s = np.arange(max(start_s, at_s[0]), stop_s, 0.005)
    shown = np.searchsorted(at_s, times_s, "right") - 1
    return times_s, age_s[shown] + times_s - at_s[shown]


def thin_rows(title, run, seconds):
    time.sleep(2)
    start_s = run.scanner.start_s + SETTLING_S
    rate_hz, ages_s = live_figures(run.arrivals, start_s, seconds - SETTLING_S - 0.1)
    first_s, *_, last_s = (np.median(part) for part in np.array_split(ages_s, 5))
    note = f"median {first_s:.2f} s in the first fifth and {last_s:.2f} s in the last; at worst {ages_s.max():.2f} s"
    _, on_show_s = ages_on_show_s(run.arrivals, start_s + THIN.round_trip_s, run.scanner.sent[-1][0])
    yield Row(f"{title}: live", rate_hz, "frames/s", at_least=10, note=f"SSIM {run.ssim():.2f}")
    yield Row(f"{title}: age, 95th percentile", np.percentile(ages_s, 95), "s", at_most=1, note=note)
    yield Row(f"{title}: age of the picture on show, 95th percentile", np.percentile(on_show_s, 95), "s")


def thin(names, network, seconds=12):
    def rows_of(name):
        title = f"1 Mbit/s, 600 ms, 0.5% loss, {name}"
        with trial(name, THIN, network) as run:
            run.scanner.play(seconds)
            yield from thin_rows(title, run, seconds)
            yield Row(f"{title}: exam complete after", run.complete_after_s(), "s", note=f"a sweep of {seconds} s")
            yield Row(f"{title}: NCC of previews", run.preview_ncc(), "", at_least=0.98, note="the least of 20")
        yield raw_row(title, name, THIN, network)

    return side_by_side(rows_of, names)


def soak(names, network, seconds=300):
    def rows_of(name):
        title = f"1 Mbit/s, 600 ms, 0.5% loss, {name}, {seconds} s"
        with trial(name, THIN, network) as run:
            run.scanner.play(seconds)
            found = list(thin_rows(title, run, seconds))
            run.link.conditions = replace(THIN, mbit_s=20, loss=0)
            return [*found, Row(f"{title}: exam complete after", run.complete_after_s(), "s", note="at 20 Mbit/s")]

    return side_by_side(rows_of, names)


def fresh_after_s(arrivals, start_s, end_s):
    """Until the picture on show is fresh, and stays so."""
    times_s, ages_s = ages_on_show_s(arrivals, start_s, end_s)
    return times_s[ages_s > GOOD.round_trip_s / 2 + FRESH_S].max(initial=start_s) - start_s


def outage(names, network):
    slow = replace(GOOD, mbit_s=1)

    def rows_of(name):
        with trial(name, GOOD, network) as run:
            times_s = []
            for conditions, seconds in ((GOOD, 4), (slow, 7), (replace(slow, cut=True), 30), (slow, 6)):
                run.link.conditions = conditions
                times_s.append(time.monotonic())
                run.scanner.play(seconds)
            dropped_s = fresh_after_s(run.arrivals, times_s[1], times_s[2] - 0.5)
            restored_s = fresh_after_s(run.arrivals, times_s[3], time.monotonic() - 0.5)
            run.link.conditions = GOOD
            return [
                Row(f"5 Mbit/s drops to 1, {name}: fresh after", dropped_s, "s", at_most=3),
                Row(f"Then cut for 30 s, {name}: fresh after", restored_s, "s", at_most=3),
                Row(f"Back at 5 Mbit/s, {name}: exam complete after", run.complete_after_s(), "s"),
            ]

    return side_by_side(rows_of, names)


def side_by_side(rows_of, names):
    """These parts are long, and take little of the processor."""
    with ThreadPoolExecutor() as pool:
        return [row for found in pool.map(lambda name: list(rows_of(name)), names) for row in found]


def resting(names, network):
    for name in names:
        with trial(name, GOOD, network) as run:
            run.scanner.play(2.5)
            stopped_s = run.scanner.sent[-1][0]
            run.scanner.play(2.5, resting=True)
            shown_s = min(
                (each.at_s for each in run.arrivals if each.lossless and each.at_s > stopped_s), default=np.inf
            )
        yield Row(f"5 Mbit/s, 300 ms, {name}: lossless frame after", shown_s - stopped_s, "s", at_most=1.5)


def cpu(_, network, seconds=6):
    with trial("large", replace(GOOD, mbit_s=20), network) as run:  # so that every frame is coded
        run.scanner.play(5)
        process = psutil.Process(run.sender.pid)
        before_s = sum(process.cpu_times()[:2])
        run.scanner.play(seconds)
        share, status = (sum(process.cpu_times()[:2]) - before_s) / seconds, run.receiver.status
    yield Row("`dare send -o` at 820 x 616", share, "cores", at_most=0.5, note=str(status))


PARTS = {part.__name__: part for part in (good, thin, outage, resting, cpu, soak)}


def rows(parts=(), names=("leg", "liver"), network=Network(LOOPBACK, Relay)):  # noqa: B008
    for part in parts or [name for name in PARTS if name != "soak"]:
        yield from PARTS[part](names, network)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--data", choices=["leg", "liver"])
    parser.add_argument("--packets", action="store_true")
    given = parser.parse_args()
    if given.packets and packets.INSIDE not in os.environ:
        sys.exit(packets.run_in_namespace("benchmarks.link"))
    with ExitStack() as stack:
        network = Network(LOOPBACK, Relay)
        if given.packets:
            network = Network(packets.NEAR, partial(packets.PacketLink, stack.enter_context(packets.Wire())))
        for row in rows(given.parts, [given.data] if given.data else ["leg", "liver"], network):
            print(row, flush=True)


if __name__ == "__main__":
    main()

"""What crosses the link, between two ends in this process."""

import time
from dataclasses import replace

import numpy as np
import pytest

from dare.errors import DareError
from dare.link import Conditions, LinkSender, ShownFrame
from dare.live import Recorder
from dare.store.exam import Exam
from dare.sweep import FORCE_N, LOSSY, UNUSABLE, Unusable
from tests.link.sites import MASK, SHAPE, error_of, frame, pose_at, speckle_at
from tests.live import peers
from tests.live.peers import eventually, time_at


def test_poses_times_and_values_cross_exactly_and_pixels_closely(sites):
    link, frames = sites(), [frame(step, values={FORCE_N: [step / 3]}) for step in range(8)]
    link.send_one_by_one(frames)
    received = link.received()
    assert np.array_equal(received.image_to_world, [pose_at(step) for step in range(8)])
    assert received.timestamps_s.tolist() == [time_at(step) for step in range(8)]
    assert received.values[FORCE_N].tolist() == [step / 3 for step in range(8)]
    assert np.array_equal(received.segment(0).mask, MASK)
    assert received.segment(0).probe == frames[0].probe
    for step in range(8):
        assert error_of(received.frame(step), speckle_at(step) * MASK) < 4
        assert (received.values[LOSSY][step] == 0) == np.array_equal(received.frame(step), speckle_at(step) * MASK)


def test_frames_from_an_outage_join_in_their_place_after_the_newest_is_shown(sites):
    link = sites(Conditions(mbit_s=2))
    link.send_one_by_one(map(frame, range(3)))
    link.relay.conditions = Conditions(cut=True)
    link.relay.hang_up()
    eventually(lambda: not link.sender.status.connected)
    for step in range(3, 40):
        shape = SHAPE if step < 30 else (50, 64)
        link.sender.send(frame(step, speckle_at(step, shape), mask=None), continues=step not in (10, 20))
    eventually(lambda: link.sender.status.backlog >= 37)
    before, link.relay.conditions = len(link.shown), Conditions(mbit_s=2)
    received = link.received()
    assert {tuple(each.image_to_world.ravel()) for each in link.shown[before:]} == {tuple(pose_at(39).ravel())}
    assert received.timestamps_s.tolist() == [time_at(step) for step in range(40)]
    assert received.pass_of.tolist() == [0] * 10 + [1] * 10 + [2] * 20
    assert error_of(received.frame(35), speckle_at(35, (50, 64))) < 5
    assert link.receiver.recorded == 40
    eventually(lambda: link.receiver.status.backlog == 0)


def test_on_a_thin_link_frames_are_skipped_and_rough_ones_are_replaced(sites):
    link = sites(Conditions(mbit_s=0.3))
    for step in range(20):
        link.sender.send(frame(step, speckle_at(step, (160, 160)), mask=None))
        time.sleep(0.02)
    eventually(lambda: link.shown)
    assert error_of(link.shown[0].pixels, link.site_exam.snapshot.frame(0)) > 5
    link.relay.conditions = Conditions()
    received = link.received()
    assert len(link.shown) < len(received) == 20
    assert all(error_of(received.frame(step), speckle_at(step, (160, 160))) < 6 for step in range(20))


def test_the_age_of_the_live_image_includes_the_way_here(sites):
    link = sites(Conditions(round_trip_s=0.2))
    eventually(lambda: link.receiver.status.round_trip_s < 0.25)
    before_s = time.monotonic()
    link.sender.send(frame(0))
    after_s = time.monotonic()
    eventually(lambda: link.shown)
    assert time.monotonic() - before_s >= 0.1
    assert before_s - 0.03 < link.shown[0].as_of_s < after_s + 0.03
    assert link.receiver.status.round_trip_s >= 0.2


@pytest.mark.parametrize("noise", [0, 3])
def test_a_resting_probe_gets_a_lossless_frame_until_the_picture_changes(sites, noise):
    link, rng, sent = sites(), np.random.default_rng(0), []

    def rest():
        sent.append(np.clip(speckle_at(0) + rng.integers(-noise, noise + 1, SHAPE), 0, 255).astype(np.uint8))
        link.sender.send(frame(0, sent[-1]))
        time.sleep(0.03)
        return len(link.shown) > 2 and all(each.lossless for each in link.shown[-3:])

    eventually(rest)
    assert not link.shown[0].lossless
    assert any(np.array_equal(link.shown[-1].pixels, pixels * MASK) for pixels in sent)
    received = link.received()
    exact = np.flatnonzero(received.values[LOSSY] == 0)
    assert len(exact) and all(np.array_equal(received.frame(index), sent[index] * MASK) for index in exact)
    before = len(link.shown)
    link.sender.send(frame(0, speckle_at(1)))
    changed = eventually(
        lambda: [each for each in link.shown[before:] if error_of(each.pixels, speckle_at(1) * MASK) < 9]
    )
    assert not changed[0].lossless


def test_a_frame_may_be_only_for_show_and_may_have_no_pose(sites):
    link = sites()
    link.sender.send(frame(0), joins=False)
    eventually(lambda: link.shown)
    link.sender.problem = lambda: "No scanner."
    link.sender.show(replace(link.shown[0], image_to_world=None, problem="The probe is out of view."))
    eventually(lambda: link.shown[-1].problem == "The probe is out of view." and link.shown[-1].image_to_world is None)
    eventually(lambda: link.receiver.status.problem == "No scanner.")
    assert len(link.received()) == 0


def test_doppler_keeps_its_colour_in_the_live_image_and_stays_out_of_the_exam(sites, stack):
    link, scanner = sites(), peers.Scanner()
    stack.callback(scanner.close)
    options = {"mask": "0,9,101,66", "on_show": link.sender.show, "name": link.sender.name, "reconnect": False}
    pictures = [np.repeat(speckle_at(step)[..., None], 3, axis=2) for step in range(8)]
    for picture in pictures:
        picture[30:54, 40:70], picture[:9] = (230, 40, 20), (0, 255, 0)
    with (
        scanner.playing(*(peers.image(each, pose_at(step), time_at(step)) for step, each in enumerate(pictures))),
        Recorder(scanner.address, link.site_exam, **options) as recorder,
    ):
        recorder.wait()
    eventually(lambda: link.shown and link.shown[-1].lossless)
    assert np.array_equal(link.shown[-1].pixels[9:], pictures[-1][9:])
    assert error_of(link.shown[0].pixels[34:50, 44:66], np.array([230, 40, 20])) < 8
    assert not any(each.pixels[:9].any() for each in link.shown)
    received = link.received()
    assert len(received) == 8
    assert all(received.frame(index)[34:50, 44:66].mean() < 3 for index in range(8))


def test_frames_found_unusable_after_they_crossed_are_marked_here_too(sites):
    link = sites()
    link.send_one_by_one(map(frame, range(5)))
    link.site_exam.set_values(link.site_exam.snapshot.stored_as[1:3], {UNUSABLE: [Unusable.FROZEN] * 2})
    assert len(link.received()) == 5
    assert link.exam.snapshot.timestamps_s.tolist() == [time_at(step) for step in (0, 3, 4)]


def test_a_restarted_site_sends_what_was_owed_in_order_and_nothing_from_other_invitations(sites, stack, invitation):
    link = sites()
    link.sender.close()
    link.site_exam.append(frame(99, name="another patient"))
    with LinkSender(invitation, link.site_exam, to="127.0.0.1:9") as offline:
        for step in range(12):
            offline.send(frame(step), continues=step != 6)
    link.sender = stack.enter_context(LinkSender(invitation, link.site_exam, to=link.receiver.address))
    for step in range(12, 30):
        link.sender.send(frame(step))
    received = link.received()
    assert received.timestamps_s.tolist() == [time_at(step) for step in range(30)]
    assert received.pass_of.tolist() == [0] * 6 + [1] * 6 + [2] * 18


class FullExam(Exam):
    def receive(self, sweep, origin):
        raise DareError("No space left on device.")


def test_a_full_disk_ends_the_recording_but_not_the_live_image(sites, stack):
    link = sites(exam=FullExam())
    link.send_one_by_one(map(frame, range(4)))
    assert "No space" in str(eventually(lambda: link.receiver.error))
    assert not link.sender.delivered
    with pytest.raises(DareError, match="No space"):
        stack.close()


def test_frames_that_are_too_large_are_refused_with_the_limit(sites):
    link, wide = sites(), frame(0, np.ones((4, 4100), np.uint8), mask=None)
    link.sender.show(
        ShownFrame(pixels=wide.frames[0], mask=None, probe=wide.probe, image_to_world=pose_at(0), as_of_s=0)
    )
    assert "4096 a side" in str(eventually(lambda: link.sender.error))

import threading

import numpy as np
import pytest

import dare
from dare.alignment.follower import Follower
from dare.store.exam import Exam
from tests.alignment.patients import apart_mm, leg, limb_stroke, moved, movement, without_held_out
from tests.scenes import pose, scanned, straight, texture

SHIFT = pose((4, -4, 4), (2, -3, 2), pixel_mm=1)


@pytest.fixture
def volume():
    return dare.reconstruct(limb_stroke(40, 20))


@pytest.mark.parametrize("name", ["leg", "leg2"])
def test_frames_from_one_end_of_a_moved_leg_put_the_other_end_right(data, name):
    passes, held = leg(data / name)
    volume, live, far = dare.reconstruct(without_held_out(passes, held)), passes[1].select(held[:5]), held[-1]
    assert volume.follow(live) is None
    truth = movement(np.random.default_rng(1), live.probe_to_world[0, :3, 3], 10, 5)
    found = volume.follow(moved(live, truth))
    assert apart_mm(found @ passes[1].image_to_world[far], truth @ passes[1].image_to_world[far], live.shape) < 1


def test_a_leg_seen_from_another_side_has_not_moved_and_another_stretch_of_it_differs(data):
    (passes, _), (others, _) = leg(data / "leg"), leg(data / "leg2")
    volume = dare.reconstruct([passes[0], passes[2]])
    assert volume.follow(passes[1].select(slice(40, 70))) is None and not volume.exam.patient.differs
    live = passes[0].select(slice(20, 40))
    assert volume.follow(live.changed(frames=others[0].frames[20:40])) is None and volume.exam.patient.differs


def test_after_a_move_previews_skin_and_new_frames_are_in_her_new_place_and_no_recorded_pose_changes(volume, tmp_path):
    live, recorded = limb_stroke(5, 6, seed=1), volume.sweeps[0]
    at = recorded.probe_to_world[30]
    before, depth_mm = volume.preview(at), volume.skin.contact(at).depth_mm
    assert abs(volume.skin.contact(SHIFT @ at).depth_mm - depth_mm) > 2
    found = volume.follow(moved(live, SHIFT))
    assert apart_mm(found @ recorded.image_to_world, SHIFT @ recorded.image_to_world, live.shape).max() < 0.5
    assert len(volume.snapshot) == 40 and volume.follow(moved(live, SHIFT)) is None
    assert volume.skin.contact(found @ at).depth_mm == pytest.approx(depth_mm, abs=1)  # It is fitted anew.
    volume.save(tmp_path / "exam.dare")
    for each in (volume, dare.load(tmp_path / "exam.dare")):
        assert np.abs(each.preview(found @ at).image.astype(int) - before.image).mean() < 1
        np.testing.assert_array_equal(each.sweeps[0].image_to_world, recorded.image_to_world)
    volume.add(moved(live, SHIFT))
    np.testing.assert_array_equal(volume.snapshot.image_to_world[-5:], SHIFT @ live.image_to_world)


@pytest.mark.parametrize(
    ("hand", "gain"), [({}, 0.5), ({"sunk_mm": 6}, 1), ({"sunk_mm": -15}, 1), ({"tilt_deg": (0, 0, 13)}, 1)]
)
def test_gain_pressing_lifting_and_rocking_are_no_movement_and_no_alarm(volume, hand, gain):
    live = limb_stroke(5, 6, seed=1, **hand)
    assert volume.follow(live.changed(frames=(live.frames * gain).astype(np.uint8))) is None
    assert not volume.exam.patient.differs


def test_confidence_falls_while_live_frames_show_other_anatomy(volume):
    live, at = limb_stroke(5, 6, seed=1), volume.snapshot.image_to_world[20]
    assert volume.follow(live.changed(frames=texture(np.random.default_rng(0), 5, live.shape))) is None
    assert max(volume.reslice(at).confidence.max(), volume.reslice_many([at, at]).confidence.max()) <= 0.25
    assert volume.follow(live) is None
    assert volume.reslice(at).confidence.max() > 0.9


def test_nothing_is_corrected_along_a_direction_in_which_the_anatomy_never_changes():
    waves = np.random.default_rng(0).normal(0, 1, (2, 30))

    def rods(points):
        return 128 + 12 * np.sin(points[..., :2] @ waves + np.arange(30)).sum(axis=-1)

    volume, live = dare.reconstruct(scanned(rods, straight(60), (150, 150))), scanned(rods, straight(5, 2), (150, 150))
    shift = np.eye(4)
    shift[:3, 3] = 3, -2, 9
    np.testing.assert_allclose(volume.follow(moved(live, shift))[:3, 3], (3, -2, 0), atol=0.3)


def one_by_one(sweep, start_s):
    for index, at in enumerate(sweep.image_to_world):
        yield dare.Sweep(sweep.frames[index : index + 1], [at], [start_s + index / 10], probe=sweep.probe)


def test_frames_that_joined_the_exam_before_a_move_was_noticed_end_up_in_the_right_place(volume):
    follower, live = Follower(volume.exam), limb_stroke(30, 12, seed=2)
    poses = np.concatenate([live.image_to_world[:12], SHIFT @ live.image_to_world[12:]])
    for index, frame in enumerate(one_by_one(live.changed(image_to_world=poses), 10)):
        volume.exam.append(frame, continues=index > 0)
        follower.offer(frame)
        follower.catch_up()
        assert follower.status.alarm is None
    truth = SHIFT @ np.concatenate([volume.sweeps[0].image_to_world, live.image_to_world])
    assert apart_mm(volume.exam.snapshot.image_to_world, truth, live.shape).max() < 1
    assert follower.status.verdict == "agrees" and follower.status.match > 0.6
    assert follower.status.moved_deg == pytest.approx(4.1, abs=1)


def test_a_first_sweep_is_no_movement():
    exam = Exam()
    follower = Follower(exam)
    for frame in one_by_one(limb_stroke(40, 20), 0):
        exam.append(frame := frame.changed(timestamps_s=frame.timestamps_s * 3), continues=True)
        follower.offer(frame)
        follower.catch_up()
        assert follower.status.alarm is None and follower.status.moved_mm == 0


def test_the_alarm_is_raised_in_the_background_and_ends_when_the_sweep_starts_afresh(volume):
    live, changed = limb_stroke(30, 12, seed=2), threading.Event()
    other = live.changed(frames=texture(np.random.default_rng(0), 30, live.shape))
    with Follower(volume.exam, changed.set) as follower:
        for lap in range(100):
            for frame in one_by_one(other.select(slice(10)), lap):
                follower.offer(frame)
            changed.wait(0.5)
            changed.clear()
            if follower.status.alarm:
                break
    assert "no longer match" in follower.status.as_json()["alarm"] and volume.exam.patient.trust < 0.5
    volume.exam.start_afresh()
    follower.catch_up()
    assert follower.status.alarm is None and len(volume.exam.snapshot) == 0

import json

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import dare
from dare.alignment.follower import Follower
from dare.probe import Plane
from dare.simulation import Breathing
from dare.sweep import BREATHING_PHASE
from tests.alignment.patients import liver_scanner, liver_stroke, vessel_errors_mm

BREATHING = Breathing(size_mm=10)


def phase_errors(found, true):
    return np.abs((found - true + 0.5) % 1 - 0.5)


@pytest.mark.parametrize("phase", [0, 0.3, 0.5])
def test_a_vessel_is_single_and_where_it_lies_at_the_asked_phase(phase):
    volume = dare.reconstruct(liver_stroke(BREATHING))
    assert vessel_errors_mm(volume, BREATHING, phase, np.arange(5, 125, 8)).max() < 1.5


def test_the_wall_stays_still_and_stacks_and_saved_exams_show_the_same(tmp_path):
    volume = dare.reconstruct(sweep := liver_stroke(BREATHING))
    assert (volume.breathing.size_mm, volume.breathing.wall_mm) == (pytest.approx(10, abs=1), pytest.approx(19, abs=2))
    volume.save(tmp_path / "exam.dare")
    at = sweep.image_to_world[60]  # Near the end of breathing in.
    view, wall = volume.reslice(at), slice(0, 50)
    np.testing.assert_array_equal(view.image[wall], volume.reslice(at, breathing_phase=0.5).image[wall])
    np.testing.assert_array_equal(view.image, volume.reslice_many([at], breathing_phase=0).image[0])
    np.testing.assert_array_equal(view.image, dare.load(tmp_path / "exam.dare").reslice(at).image)
    with pytest.raises(dare.DareError, match="from 0 to 1"):
        volume.reslice(at, breathing_phase=50)


def test_a_ribs_shadow_is_not_moved_into_clear_liver_as_if_it_were_sure():
    sweep = liver_stroke(BREATHING, 32)
    at = sweep.image_to_world[60]
    view, truth = dare.reconstruct(sweep).reslice(at), liver_scanner(32).frame(at)
    shown, true = (gaussian_filter(image.astype(float), (8, 0)) for image in (view.image, truth))
    trusted = view.confidence > 0.5
    assert (trusted & (shown < true - 40)).mean() < 0.01 and trusted.mean() > 0.55


def test_a_sweep_without_breathing_is_left_exactly_as_it_was():
    volume = dare.reconstruct(sweep := liver_stroke(None))
    plane = Plane(sweep.image_to_world[60], (200, 150))
    assert volume.breathing is None
    untouched = volume.model.reslice(plane, volume.settings).image
    np.testing.assert_array_equal(
        volume.reslice(plane.image_to_world, plane.shape, breathing_phase=0.5).image, untouched
    )


def test_a_column_of_phases_says_which_way_is_breathing_in():
    sweep = liver_stroke(BREATHING)
    true = BREATHING.phase(sweep.timestamps_s)
    assert phase_errors(dare.reconstruct(sweep).breathing.phases, true).max() < 0.12
    opposite = dare.reconstruct(sweep.changed(values={BREATHING_PHASE: (true + 0.5) % 1})).breathing
    np.testing.assert_array_equal(opposite.phases, (true + 0.5) % 1)
    assert opposite.usual.slid_mm(np.array(0.5))[0] < -7


def test_live_frames_give_her_phase_across_a_delay_and_are_no_movement():
    volume, live = dare.reconstruct(liver_stroke(None)), liver_stroke(BREATHING)
    follower, errors_mm = Follower(volume.exam), []
    for index, time_s in enumerate(live.timestamps_s):
        follower.offer(live.select([index]))
        follower.catch_up(may_search=index % 40 == 0)
        assert follower.status.alarm is None and follower.status.moved_mm == 0
        if clock := volume.exam.patient.breath:
            slid_mm = 10 * np.sin(np.pi * clock.phase_at(clock.at_s + 0.3)) ** 4
            errors_mm.append(abs(slid_mm - BREATHING.organs_mm(np.array([time_s + 0.3]))[0, 0]))
    assert len(errors_mm) > 50 and np.median(errors_mm) < 1 and np.percentile(errors_mm, 90) < 2.5
    assert clock.phase_at(clock.at_s + 20) is None


def test_info_gives_rate_and_size_or_says_that_the_sweep_was_too_fast(cli, tmp_path):
    dare.reconstruct(liver_stroke(BREATHING)).save(tmp_path / "slow.dare")
    dare.reconstruct(liver_stroke(BREATHING).select(slice(40))).save(tmp_path / "fast.dare")
    found = json.loads(cli("info", tmp_path / "slow.dare", "--json").out)["breathing"]
    assert (found["per_minute"], found["size_mm"]) == (pytest.approx(15, abs=1.5), pytest.approx(10, abs=1))
    text = cli("info", tmp_path / "fast.dare").out
    assert "too fast to tell breathing from anatomy" in text and "three breaths" in text

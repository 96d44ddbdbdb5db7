"""The steering study. No person takes part: a scripted operator does, and made-up logs test the tally."""

import itertools
import json
from collections import Counter
from contextlib import nullcontext
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.stats import wilcoxon

from dare import DareError
from dare.simulation import Transducer
from dare.steering_study.log import PERSON, SCRIPTED, SteeringLog, measure
from dare.steering_study.page import StudyPage
from dare.steering_study.patient import swept_patient
from dare.steering_study.plan import CONDITIONS, START, rounds_of
from dare.steering_study.site import StudySite
from dare.steering_study.sitting import Sitting, open_log
from tests.console.helpers import Sonographer, serving
from tests.scenes import pose


@pytest.fixture(scope="module")
def patient():
    return swept_patient(0, Transducer(pixel_mm=0.5, frequency_mhz=2), frames_per_pass=30)


class InstantSite:
    """Follows the probe at once, and notes the round trips that it is asked for."""

    def __init__(self, *_):
        self.round_trips_s, self.pose = [], START
        self.set_round_trip, self.running = self.round_trips_s.append, nullcontext

    def steer(self, probe_to_world):
        self.on_steer(probe_to_world)
        self.pose = probe_to_world

    def shows(self, probe_to_world, since_s):
        return np.array_equal(probe_to_world, self.pose)


def new_log(participant=1, **changes):
    return SteeringLog(**{"operator": SCRIPTED, "participant": participant, "seed": 0, "repeats": 1} | changes)


def from_start(at_mm, turn_deg=(0, 0, 0)):
    return START @ pose(at_mm, turn_deg, pixel_mm=1)


@pytest.mark.parametrize(("seed", "first"), [(0, 1), (7, 4)])
def test_eight_participants_meet_each_condition_at_each_target_and_after_each_other_once(seed, first):
    plans = [rounds_of(participant, seed, 1) for participant in range(first, first + 8)]
    assert all([each.practice for each in plan] == [True] * 2 + [False] * 8 for plan in plans)
    orders = [[(each.round_trip_s, each.preview) for each in plan[2:]] for plan in plans]
    assert all(
        set(line) == set(itertools.product((0, 0.5, 1, 2), (True, False)))
        for line in [*orders, *zip(*orders, strict=True)]
    )
    assert set(Counter(pair for order in orders for pair in itertools.pairwise(order)).values()) == {1}
    np.testing.assert_array_equal([each.target for each in plans[0]], [each.target for each in plans[5]])
    assert not np.array_equal(plans[0][0].target, rounds_of(first, seed + 1, 1)[0].target)


def test_a_round_logs_its_time_path_error_and_force(patient, tmp_path):
    clock, scanner = SimpleNamespace(s=50.0), patient[1]
    sitting = Sitting(*open_log(tmp_path, new_log()), site := InstantSite(), scanner, lambda: clock.s)
    target = sitting.current.target
    with pytest.raises(DareError, match="No round"):
        sitting.target_image()
    site.steer(from_start((9, 0, 0)))
    with pytest.raises(DareError, match="starting pose"):
        sitting.begin()
    site.steer(START)
    sitting.begin()
    np.testing.assert_array_equal(sitting.target_image(), scanner.frame(target @ scanner.transducer.image_to_probe))
    for clock.s, held in (
        (51, from_start((0, 3, 4))),
        (52, from_start((0, 3, 4))),
        (54, from_start((0, -3, 4), (0, 20, 0))),
    ):
        site.steer(held)
    clock.s = 60
    sitting.end(held)

    (result,) = SteeringLog.read(tmp_path / "steering-01.json").rounds
    at_start, pressed = np.linalg.norm(
        scanner.force_n([START, from_start((0, 3, 4))] @ scanner.transducer.image_to_probe), axis=1
    )
    assert (result.time_s, result.path_mm, result.turned_deg) == pytest.approx((10, 5 + 6, 20)) and not result.timed_out
    assert (result.mean_force_n, result.peak_force_n) == pytest.approx(((at_start + 3 * pressed) / 10, pressed))
    assert result.error_mm == pytest.approx(np.linalg.norm(target[:3, 3] - (0, -1, 4)))
    assert result.error_deg == pytest.approx(np.degrees(np.arccos((np.trace(target[:3, :3].T @ held[:3, :3]) - 1) / 2)))

    site.steer(START)
    sitting.begin()
    clock.s += 500
    sitting.end(from_start((7, 0, 0)))
    late = sitting.log.rounds[1]
    assert (late.timed_out, late.time_s, late.path_mm) == (True, 120, 0)
    assert len(open_log(tmp_path, new_log())[1].rounds) == 2


def test_the_scripted_operator_does_a_whole_sitting_and_is_called_that(cli, patient, tmp_path, monkeypatch):
    site = InstantSite()
    monkeypatch.setattr("dare.steering_study.patient.swept_patient", lambda seed: patient)
    monkeypatch.setattr("dare.steering_study.site.StudySite", lambda *_: site)
    command = "study", "steer", "-o", tmp_path, "--repeats", 1, "--scripted"
    assert "10 of 10 rounds" in cli(*command).out
    results = SteeringLog.read(tmp_path / "steering-01.json").rounds
    assert [result.round_trip_s for result in results] == site.round_trips_s
    for result in results:
        way_mm = np.linalg.norm(result.target[:3] - START[:3, 3])
        assert (result.path_mm, result.error_mm) == pytest.approx((1.45 * way_mm, 0.05 * way_mm))
    assert "scripted operator" in cli("study", "tally", tmp_path).out.splitlines()[0]
    assert "has finished" in cli(*command).err
    assert "from a scripted operator" in cli(*command[:-1], "--participant", 2).err


def test_the_tally_pairs_participants_and_leaves_out_practice_and_unfinished_logs(cli, patient, tmp_path):
    times_s = np.random.default_rng(0).uniform(5, 9, (9, 8, 2)) + [[0], [9]] * 4
    for participant, own_s in enumerate(times_s, 1):
        log, left_s = new_log(participant, repeats=2), dict(zip(CONDITIONS, own_s.tolist(), strict=True))
        for task in rounds_of(participant, 0, 2)[: 5 if participant == 9 else None]:
            time_s = 100 if task.practice else left_s[task.round_trip_s, task.preview].pop()
            log.rounds.append(measure(task, np.array([0, time_s]), np.array([START, START]), patient[1]))
        log.write(tmp_path / f"steering-{participant:02}.json")
    figures = json.loads(cli("study", "tally", tmp_path, "--json").out)
    assert (figures["participants"], figures["balanced"]) == (8, True) and "5 of 18" in figures["left_out"][0]["reason"]
    shown, hidden = times_s[:8, 4:6].mean(axis=2).T
    row, p = figures["measures"]["time_s"][2], wilcoxon(shown, hidden).pvalue
    assert [row[name] for name in ("round_trip_s", "with_preview", "without", "p", "p_holm")] == pytest.approx(
        [1, np.median(shown), np.median(hidden), p, 4 * p]
    )
    first, copy = tmp_path / "steering-01.json", tmp_path / "steering-01 (1).json"
    assert "balanced only over" in cli("study", "tally", first).out
    for content, cause in (
        (first.read_bytes(), "both from participant 1"),
        (first.read_bytes()[:-9], "damaged"),
        (msgspec.json.encode(msgspec.structs.replace(SteeringLog.read(first), operator=PERSON)), "from a person"),
    ):
        copy.write_bytes(content)
        assert cause in cli("study", "tally", tmp_path).err


def test_a_scripted_operator_at_the_page_steers_over_the_real_link(browser, patient, tmp_path):
    (exam, scanner), study, site = patient, StudyPage(), StudySite(*patient)
    scripted_operator = Sonographer(page := browser.new_page(viewport={"width": 1366, "height": 768}))
    with serving(exam, routes=study.routes, site=site, follow_patient=False) as console:
        study.show(sitting := Sitting(*open_log(tmp_path, new_log()), site, scanner), exam.snapshot)
        page.goto(console.address)
        page.get_by_role("button", name="Start", exact=True).click()
        for picture in ("#target .pixels", "#panes .pixels", "#live .pixels"):
            expect(page.locator(picture).first).to_be_visible(timeout=120_000)
        np.testing.assert_array_equal(scripted_operator.colours("#target .pixels")[..., 0], sitting.target_image())
        for code, times in (("KeyD", 6), ("KeyN", 1), ("Home", 1)):
            scripted_operator.tap(code, times)
        page.reload()
        expect(page.locator("#target .pixels")).to_be_visible(timeout=120_000)
        page.keyboard.press("Enter")

        expect(page.locator("#briefing")).to_contain_text("There is no preview", timeout=120_000)
        page.get_by_role("button", name="Start", exact=True).click()
        expect(page.locator("#target .pixels")).to_be_visible(timeout=120_000)
        expect(page.locator("#panes .pixels").first).to_be_hidden()
        scripted_operator.drag(0, -40)
        page.click("#found")
        expect(page.locator("#briefing")).to_contain_text("Round 1 of 8", timeout=120_000)
        page.close()
    by_keys, by_mouse = SteeringLog.read(tmp_path / "steering-01.json").rounds
    assert by_keys.path[-1][1:4] == pytest.approx([3, 2, 0], abs=0.3) and by_keys.path_mm == pytest.approx(3, abs=0.3)
    assert by_mouse.path[-1][3] > 1 and by_mouse.path[-1][1] == pytest.approx(0, abs=0.3)
    assert len(exam.snapshot) == 60 and scripted_operator.faults == []

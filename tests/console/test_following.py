"""In Chromium: a patient who shifts, and one who no longer matches the exam."""

import re
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

import dare
from dare.simulation import LIMB_LINEAR, Hand, Scanner, limb, scan
from tests.console.helpers import StubSite, exam_of, serving
from tests.live.peers import eventually, rigid


@contextmanager
def scanning(site, frames, poses, like):
    """Shows these frames over and over."""
    done = threading.Event()

    def work():
        while not done.is_set():
            for pixels, pose in zip(frames, poses, strict=True):
                site.show(pixels, pose, like.mask, like.probe)
                if done.wait(0.1):
                    return

    (thread := threading.Thread(target=work)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_the_page_gives_the_match_follows_a_shift_and_offers_to_start_afresh(user):
    body, rng = limb(), np.random.default_rng(0)
    sweep = scan(Scanner(phantom=body, transducer=LIMB_LINEAR), Hand.on(body, length_mm=16, sunk_mm=1).stroke(60, rng))
    frames, poses = sweep.frames[20:40:2], sweep.image_to_world[20:40:2]
    exam, site, shift = exam_of(sweep), StubSite(), rigid(at_mm=(4, 0, 0))
    match, alarm = user.page.locator("#match"), user.page.locator("#alarm")
    with serving(exam, site=site) as console:
        user.open(console.address)
        user.tap("KeyB")
        start, before = user.pose(), user.colours()
        with scanning(site, frames, poses, sweep):
            expect(match).to_have_text(re.compile(r"(0\.[89]\d|1\.00) agrees"))

        with scanning(site, frames, shift @ poses, sweep):
            expect(user.page.locator("#moved")).to_have_text(re.compile(r"patient moved [34]\.\d mm"))
            expect(match).to_contain_text("agrees")
        eventually(lambda: np.abs(user.colours() - before).mean() > 5)
        np.testing.assert_allclose(user.pose(), start, atol=1e-6)  # The probe stays, and the patient moves under it.
        user.page.get_by_label("Go to pose 1").click()
        assert user.pose()[:3, 3] == pytest.approx((shift @ start)[:3, 3], abs=1)
        eventually(lambda: np.abs(user.colours() - before).mean() < 1)
        expect(alarm).to_be_hidden()

        with scanning(site, frames[:, ::-1], shift @ poses, sweep):
            expect(alarm).to_contain_text("no longer match")
            expect(user.page.locator("#panes .doubt").first).to_have_text(re.compile(r"^(9\d|100)% low confidence"))
            alarm.get_by_role("button", name="Start the sweep afresh").click()
            expect(user.page.locator("#panes .notice").first).to_contain_text("no frames yet")
            expect(alarm).to_be_hidden()
        exam.append(dare.Sweep(frames, poses, mask=sweep.mask, probe=sweep.probe))
        expect(user.page.locator("#exam-size")).to_have_text("10 frames in 1 pass")
        user.settle()

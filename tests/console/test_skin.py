"""In Chromium: the probe on the skin of a simulated limb."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from dare.geometry import probe_to_world
from dare.simulation import Hand, Scanner, Transducer, limb, scan
from tests.console.helpers import exam_of, serving


def test_the_probe_keeps_to_the_skin_as_it_slides_and_the_page_gives_its_force_and_lift(user):
    def held():
        """How deep the face is, and by how many degrees the beam misses the skin's normal."""
        pose = probe_to_world(user.pose(), scanner.probe.face_px)
        return body.depth_inside_mm(pose[:3, 3]), np.degrees(np.arccos(-body.skin_normal(pose[:3, 3]) @ pose[:3, 1]))

    body, rng = limb(), np.random.default_rng(0)
    scanner = Scanner(phantom=body, transducer=Transducer(pixel_mm=0.3, frequency_mhz=3))
    hand = Hand.on(body, length_mm=16, sunk_mm=2, wobble_deg=0)
    sweeps = [scan(scanner, hand.stroke(16, rng, across_mm=across_mm)) for across_mm in (-16, 0, 16)]
    with serving(exam_of(*sweeps)) as console:
        user.open(console.address)
        expect(user.page.locator("#scene .key")).to_contain_text("skin")
        user.type_reading("Compress", 2)
        contact, (depth_mm, lean_deg) = user.page.locator("#panes .contact").first, held()
        felt = console.hub.patient().skin.contact(probe_to_world(user.pose(), scanner.probe.face_px))
        assert felt.depth_mm > 1
        expect(contact).to_have_text(f"force {np.linalg.norm(felt.force_n):.1f} N")
        user.type_reading("Slide", 16)
        slid = console.hub.patient().skin.contact(probe_to_world(user.pose(), scanner.probe.face_px))
        assert slid.depth_mm == pytest.approx(felt.depth_mm, abs=0.4)
        assert held()[0] == pytest.approx(depth_mm, abs=1) and held()[1] == pytest.approx(lean_deg, abs=5)

        user.tap("Home")
        user.page.get_by_label("Keep on skin").uncheck()
        user.type_reading("Slide", 16)
        assert held()[0] < depth_mm - 4 and held()[1] > 15

        user.tap("Home")
        user.type_reading("Compress", -13 - felt.depth_mm)
        expect(contact).to_have_text("lifted 15 mm")
        user.type_reading("Compress", 20)
        expect(contact).to_have_text(re.compile(r"2\d mm under the skin"))

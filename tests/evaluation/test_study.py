import base64
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

import dare
from dare.evaluation.study import KEY, PAGE
from tests.evaluation.conftest import slab_sweep


def pixels(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


def write_sheet(path, key, role="non-clinical", answer="both", **changes):
    count = sum(len(part["cases"]) for part in key["parts"][: 1 + (role == "clinical")])
    sheet = {"study": key["study"], "reader": path.stem, "role": role, "answers": [answer] * count}
    path.write_text(json.dumps(sheet | changes))
    return path


def test_readers_receive_nothing_that_names_a_method(make):
    folder, key = make("study", "--seed", 987654)
    assert list((folder / PAGE).parent.iterdir()) == [folder / PAGE]
    text = re.sub(r"data:image/png;base64,[\w+/=]+", "", (folder / PAGE).read_text(encoding="utf-8"))
    assert not re.search(r"dare|plus|adaptive|tensor|0\.125|0\.25|987654|onerror", text, re.IGNORECASE)
    assert [len(part["cases"]) for part in key["parts"]] == [17, 9]
    assert key["options"]["plus"]["voxel_mm"] == key["options"]["dare"]["radius_mm"] == 0.125
    assert len({case["frame"] for case in key["parts"][0]["cases"]}) == 17
    assert sum(case["A"] == "dare" for case in key["parts"][0]["cases"]) in (8, 9)
    # The page lists every case alike, whichever side a method is on.
    assert len(set(re.findall(r'\{"[^{}]*"truth"[^{}]*\}', text))) == 1


def test_clinicians_are_not_asked_to_choose_between_radii_that_look_the_same(cli, tmp_path):
    dare.reconstruct(slab_sweep(range(0, 100, 6))).save(tmp_path / "sparse.dare")
    outcome = cli("study", "make", tmp_path / "sparse.dare", "--methods", "adaptive,plus", "-o", tmp_path / "study")
    assert "Part two needs a method whose radius changes" in outcome.out
    assert [len(part["cases"]) for part in json.loads((tmp_path / "study" / KEY).read_text())["parts"]] == [2, 0]


def test_a_seed_repeats_a_study_and_none_does_not(make):
    keys = [make(str(index), *seed)[1] for index, seed in enumerate([("--seed", 1), ("--seed", 1), (), ()])]
    assert keys[0] == keys[1] and keys[2]["parts"] != keys[3]["parts"]


@pytest.mark.parametrize("role", ["clinical", "non-clinical"])
def test_a_reader_s_clicks_reach_the_right_method_in_the_tally(make, cli, exams, open_page, tmp_path, role):
    folder, key = make("study", "--cases", 4, "--radius-cases", 2, "--seed", len(role))
    volume, truth = dare.load(exams[0], "dare"), dare.load(exams[1]).snapshot
    page = open_page(folder / PAGE)
    page.fill("[name=reader]", "<b>R 1</b>")
    page.check(f"[value={role}]")
    page.click("text=Start")
    assert ("clinically useful" if role == "clinical" else "similar") in page.inner_text("#question")
    page.wait_for_selector("[data-answer]:enabled")
    page.keyboard.press("4")
    page.click("#back")
    assert page.get_attribute("[data-answer=neither]", "aria-pressed") == "true"

    # This reader knows the picture of method dare at radius 0.125 mm, and always picks it.
    cases = [case for part in key["parts"][: 1 + (role == "clinical")] for case in part["cases"]]
    for index, case in enumerate(cases):
        shown = {side: pixels(page.get_attribute(f"[data-shows={side}]", "src")) for side in ("truth", "A", "B")}
        np.testing.assert_array_equal(shown["truth"], truth.frame(case["frame"]))
        favourite = volume.reslice(truth.image_to_world[case["frame"]]).image
        (side,) = (side for side in "AB" if np.array_equal(shown[side], favourite))
        if index == 2:
            page.reload()
            assert "Case 3 of 4" in page.inner_text("#place")
        page.click(f"[data-answer={side}]")
    page.fill("#comment", "Sharper is better")
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "answers" / download.value.suggested_filename)

    counts = json.loads(cli("study", "tally", folder / KEY, tmp_path / "answers", "--json").out)
    assert counts["methods"][role] == {"dare": 4, "plus": 0, "both": 0, "neither": 0}
    assert counts["radii"]["clinical"]["dare, radius 0.125 mm"] == (2 if role == "clinical" else 0)
    assert counts["comments"] == [{"reader": "<b>R 1</b>", "role": role, "comment": "Sharper is better"}]


def test_the_tally_is_laid_out_as_table_1(make, cli, tmp_path):
    folder, key = make("study", "--cases", 4, "--radius-cases", 2)
    sheets = [("a", "non-clinical", "A"), ("b", "non-clinical", "both"), ("c", "clinical", "neither")]
    files = [write_sheet(tmp_path / f"{name}.json", key, role, answer) for name, role, answer in sheets]
    rows = [line.split() for line in cli("study", "tally", folder / KEY, *files).out.splitlines()]
    assert rows[2:6] == [
        ["dare", "2", "25%", "0", "0%"],
        ["plus", "2", "25%", "0", "0%"],
        ["both", "4", "50%", "0", "0%"],
        ["neither", "0", "0%", "4", "100%"],
    ]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"study": "other"}, "another study"),
        ({"reader": " First"}, "both from reader"),
        ({"answers": ["A"]}, "each case"),
        ({"answer": "C"}, "each case"),
        ({"role": "boss"}, "a role"),
    ],
)
def test_an_answer_file_that_would_skew_the_tally_is_refused(make, cli, tmp_path, changes, cause):
    folder, key = make("study", "--cases", 2)
    files = write_sheet(tmp_path / "first.json", key), write_sheet(tmp_path / "second.json", key, **changes)
    outcome = cli("study", "tally", folder / KEY, *files)
    assert outcome.code == 1 and cause in outcome.err and "second.json" in outcome.err


def test_the_tally_accounts_for_every_file(make, cli):
    folder, key = make("study", "--cases", 2)
    (folder / "returned").mkdir()
    for name in ("a.json", "b.JSON", "c.json.txt", "returned/d.json"):
        write_sheet(folder / name, key)
    (folder / "._a.json").write_bytes(b"\0\5\26\7\xff")
    counts = json.loads(cli("study", "tally", folder / KEY, folder, "--json").out)
    assert [file["reader"] for file in counts["counted"]] == ["a", "b", "c.json", "d"]
    assert {file["file"] for file in counts["left_out"]} == {str(folder / name) for name in ("._a.json", PAGE, KEY)}
    printed = cli("study", "tally", folder / KEY, folder).out
    assert all(str(file) in printed for file in folder.rglob("*") if file.is_file())

    (folder / "cut.json").write_text((folder / "a.json").read_text()[:20])
    assert "cut.json is not a reader's answer file" in cli("study", "tally", folder / KEY, folder).err


def test_overwriting_a_study_keeps_its_key_and_its_page(make, cli, tmp_path):
    earlier = []
    for seed in range(3):
        folder, key = make("study", "--cases", 2, "--radius-cases", 0, "--seed", seed, "--overwrite")
        earlier.append((write_sheet(tmp_path / f"{seed}.json", key), (folder / PAGE).read_bytes()))
    for number, (answers, page) in enumerate(earlier[:2], 1):
        assert "earlier-N" in cli("study", "tally", folder / KEY, answers).err
        assert cli("study", "tally", folder / f"earlier-{number}" / KEY, answers).code == 0
        assert (folder / f"earlier-{number}" / PAGE).read_bytes() == page


@pytest.fixture
def gappy(cli, tmp_path):
    """Makes a study of a sweep whose frames lie 1.6 mm apart in its last third, and returns its output and key."""
    for name, layers in (("gappy", [*range(0, 60, 2), 68, 76, 84, 92]), ("truth", [11, 23, 35, 47, 72, 80, 88])):
        dare.reconstruct(slab_sweep(layers, layer_mm=0.2), "plus", voxel_mm=3).save(tmp_path / f"{name}.dare")

    def make_study(*options):
        arguments = tmp_path / "gappy.dare", "--truth", tmp_path / "truth.dare", "-o", tmp_path / "study"
        return cli("study", "make", *arguments, *options).out, json.loads((tmp_path / "study" / KEY).read_text())

    return make_study


def test_holes_give_no_method_away_and_each_case_with_some_is_counted(gappy, tmp_path):
    printed, key = gappy("--methods", "adaptive,plus", "--voxel-mm", 0.125)
    assert key["coverage"]["plus"] > 0.9 and "plus covers under 90% of the picture in 3 of 7 cases" in printed
    page = (tmp_path / "study" / PAGE).read_text("utf-8")
    cases = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])["parts"][0]
    black = np.array([[(pixels(case[side]) == 0).mean() for side in "AB"] for case in cases])
    assert (black[:, 0] > 0.1).sum() == 3 and black[:, 0] == pytest.approx(black[:, 1], abs=0.01)


def test_plus_is_shown_at_the_voxel_size_that_suits_the_sweep(gappy):
    printed, key = gappy("--methods", "adaptive,plus")
    assert key["options"]["plus"]["voxel_mm"] > 0.125 and key["cases_with_holes"]["plus"] == 0
    assert f"voxel_mm={key['options']['plus']['voxel_mm']}" in printed


def test_a_study_of_blank_previews_is_refused(cli, exams, tmp_path):
    options = "--set", "dare.radius_mm=0", "--voxel-mm", 0.05
    outcome = cli("study", "make", exams[0], "--truth", exams[1], "-o", tmp_path / "study", *options)
    assert outcome.code == 1 and "dare is blank in most cases" in outcome.err and not any(tmp_path.iterdir())

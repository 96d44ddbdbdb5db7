"""The reader's page keeps every answer, and shows it to nobody else."""

import json

import pytest

from dare.evaluation.study import PAGE


@pytest.fixture
def study(make):
    return make("study", "--cases", 2, "--radius-cases", 0)[0] / PAGE


def start(page, reader, role="clinical"):
    page.fill("[name=reader]", reader)
    page.check(f"[value={role}]")
    page.click("#welcome button")


def answer(page, *answers):
    for choice in answers:
        page.click(f"[data-answer={choice}]")


def save(page):
    with page.expect_download() as download:
        page.click("#save")
    return json.loads(download.value.path().read_text("utf-8"))


def warns_on_leaving(page):
    return not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def test_the_next_reader_starts_clean_and_the_screen_says_whose_answers_it_shows(study, open_page):
    page = open_page(study)
    start(page, "<b>One")
    answer(page, "A", "B")
    page.fill("#comment", "Private")
    assert "<b>One (clinical)" in page.inner_text("#whose")
    save(page)
    page.reload()
    assert page.is_visible("#welcome") and page.input_value("[name=reader]") == ""
    start(page, "Two")
    assert "Two" in page.inner_text("#whose") and page.locator("[aria-pressed=true]").count() == 0
    answer(page, "both")
    page.click("#next-reader")
    start(page, "Three")
    answer(page, "neither", "neither")
    assert [save(page)[field] for field in ("reader", "answers", "comment")] == ["Three", ["neither"] * 2, ""]


def test_answers_outlive_the_tab_a_retyped_code_a_wrong_role_and_a_reload_during_the_comment(study, open_page):
    page = open_page(study)
    start(page, "ab 1")
    answer(page, "A")
    assert warns_on_leaving(page)
    page.close()

    page = open_page(study)
    start(page, "ab 1", "non-clinical")
    page.click("#next-reader")
    start(page, " AB  1")
    assert "ab 1" in page.inner_text("#return") and page.is_hidden("#case")
    page.click("#resume")
    answer(page, "B")
    page.locator("#comment").press_sequentially("Half a th")
    page.reload()
    assert [save(page)[field] for field in ("answers", "comment")] == [["A", "B"], "Half a th"]
    assert not warns_on_leaving(page)


def test_a_change_after_saving_asks_to_be_saved_and_there_is_a_way_forward(study, open_page):
    page = open_page(study)
    start(page, "R")
    assert page.is_disabled("#forward")
    answer(page, "A", "B")
    save(page)
    page.click("#review")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowRight")
    assert "Case 2" in page.inner_text("#place") and page.inner_text("#state") == "Saved"
    page.click("#back")
    answer(page, "both")
    page.reload()
    assert "save again" in page.inner_text("#state") and warns_on_leaving(page)
    page.click("#forward")
    assert save(page)["answers"] == ["both", "B"] and page.inner_text("#state") == "Saved"


def test_a_slow_double_click_answers_one_case(study, open_page):
    page = open_page(study)
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    start(page, "R")
    page.clock.run_for(1000)
    box = page.locator("[data-answer=A]").bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + 20, box["y"] + 20)
        page.clock.run_for(500)
    assert "Case 2 of 2" in page.inner_text("#place") and page.is_visible("#case")


def test_a_browser_that_refuses_storage_still_keeps_answers_over_a_reload(study, open_page):
    page = open_page(study)
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new Error('refused'); }})")
    page.reload()
    page.set_viewport_size({"width": 390, "height": 800})
    start(page, "R")
    answer(page, "A")
    page.reload()
    assert "Case 2 of 2" in page.inner_text("#place") and warns_on_leaving(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_firefox_reloads_and_saves_from_a_local_file(study, firefox, tmp_path):
    def reload():
        firefox.evaluate("(window.old = true, setTimeout(() => location.reload()))")
        firefox.wait_for("!window.old && document.readyState == 'complete'")

    behaviour = {"type": "allowed", "destinationFolder": str(tmp_path)}
    firefox.call("browser.setDownloadBehavior", downloadBehavior=behaviour)
    firefox.open(study.as_uri())
    firefox.click("[name=reader]")
    firefox.press(*"fox")
    firefox.click("[value=clinical]")
    firefox.click("#welcome button")
    for key in "13":
        reload()
        firefox.wait_for("!document.querySelector('#case').hidden && document.querySelector('[data-answer]:enabled')")
        firefox.press(key)
    firefox.click("#comment")
    firefox.press(*"so far")
    reload()
    firefox.click("#save")
    saved = tmp_path / "answers-fox.json"
    while not (saved.exists() and saved.read_text().endswith("}")):
        firefox.evaluate("new Promise(done => setTimeout(done, 50))")
    assert [json.loads(saved.read_text())[field] for field in ("answers", "comment")] == [["A", "both"], "so far"]
    reload()
    assert firefox.evaluate("[welcome.hidden, welcome.reader.value, comment.value]") == [False, "", ""]

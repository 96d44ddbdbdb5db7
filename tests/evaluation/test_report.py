import json
import re

import pypdfium2
import pytest

from dare.evaluation.standings import Standings, as_text
from tests.evaluation.conftest import ODD_NAME, SHAPE

OUTSIDE_OR_SMALL = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), faults = [];
    while (walker.nextNode()) {
        const range = document.createRange(), text = walker.currentNode.data.trim();
        range.selectNode(walker.currentNode);
        const box = range.getBoundingClientRect();
        if (text && box.height && (box.left < 0 || box.right > innerWidth || box.height < 12)) faults.push(text);
    }
    return faults;
}"""


@pytest.fixture
def figures(report):
    return json.loads((report / "results.json").read_text())


def test_the_report_stands_alone_and_names_stay_text(report, figures, open_page):
    page = open_page(report / "report.html")
    assert ODD_NAME + "sweep" in page.inner_text("header") and not re.search(r"&\w+;", page.inner_text("body"))
    panels = 2 + len(Standings(figures).leading)
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [SHAPE[1]] * 3 * panels
    median = figures["methods"]["adaptive"]["whole"]["ncc"]["median"]
    assert page.locator("#whole td[data-title=NCC]").first.inner_text().startswith(f"{median:.3f}")
    assert page.locator("figure svg[role=img]").count() == 11


def test_it_explains_its_terms_then_names_the_best_method_and_shows_what_was_set(report, figures, open_page):
    page = open_page(report / "report.html")
    assert [section.get_attribute("id") for section in page.locator("section").all()[:2]] == ["terms", "findings"]
    assert not re.search("NCC|SSIM|oxel|natomy", page.inner_text("header"))
    best = max(figures["methods"], key=lambda name: figures["methods"][name]["whole"]["anatomy"]["median"])
    for text in (page.inner_text("body"), as_text(figures)):
        assert f"In anatomy, {best} did best" in text and "dare.k_normal=9.5" in text


def test_there_are_findings_without_plus(cli, exams, tmp_path, open_page):
    cli("evaluate", exams[0], "-o", tmp_path, "--methods", "dare,tensor")
    findings = open_page(tmp_path / "report.html").inner_text("#findings")
    assert findings.count("did best (") == 3 and "against mean of neighbours" in findings and "plus" not in findings
    assert "no method is clearly above the baseline 'mean of neighbours'" in findings


@pytest.mark.parametrize(
    ("theirs", "verdict"), [(0.1604, "not clearly different"), (0.17, "not clearly different"), (0.159, "higher")]
)
def test_a_verdict_never_contradicts_the_medians_beside_it(figures, theirs, verdict):
    figures["methods"]["adaptive"]["whole"]["ncc"]["median"] = 0.16049
    figures["methods"]["plus"]["whole"]["ncc"]["median"] = theirs
    for test in figures["tests"]:
        test |= {"p": 1e-6, "rank_biserial": 1.0}
    standings = Standings(figures)
    assert standings.verdict("adaptive", "plus", "ncc") == verdict
    assert standings.verdict("plus", "adaptive", "ncc") == verdict.replace("higher", "lower")


def test_each_method_s_dot_stands_at_its_build_time_and_score(report, figures, open_page):
    plot = open_page(report / "report.html").locator("figure", has_text="Anatomy against build time")
    dots = {dot.text_content().strip(): dot.locator("circle").bounding_box() for dot in plot.locator("g").all()}
    methods = figures["methods"]
    by_time = sorted(methods, key=lambda name: methods[name]["build_s"])
    by_score = sorted(methods, key=lambda name: -methods[name]["whole"]["anatomy"]["median"])
    for axis, names in (("x", by_time), ("y", by_score)):
        places = [dots[name][axis] for name in names]
        assert places == sorted(places) and places[0] < places[-1]


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_printing_keeps_every_row_of_every_table_whole(report, open_page, paper):
    page = open_page(report / "report.html")
    rows = [
        [cell.inner_text().split() for cell in row.locator("th, td").all()] for row in page.locator("tbody tr").all()
    ]
    printed = []
    for sheet in pypdfium2.PdfDocument(page.pdf(format=paper)):
        printed += sheet.get_textpage().get_text_bounded().split()
    words = iter(printed)
    assert len(rows) > 30 and [row for row in rows if not all(word in words for cell in row for word in cell)] == []


@pytest.mark.parametrize("width", [390, 770])
def test_on_a_narrow_screen_all_text_is_in_view_and_large_enough(report, open_page, width):
    page = open_page(report / "report.html")
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate(OUTSIDE_OR_SMALL) == []

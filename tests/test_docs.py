"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import dare
from dare.io.formats.sequence_writer import write_sweep
from dare.simulation import simulate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOT_OURS = re.compile(r"\b(scan|video|frames/|a/|leg/|pass0|answers/|plus\.xml|\w+\.mp4|[A-Z]{4,})")
"""Commands that name the reader's own files."""
ENDLESS_OR_SLOW = {"view", "serve", "record", "send", "replay", "demo", "calibrate", "evaluate"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("dare ")]
    words = [shlex.split(line, comments=True)[1:] for line in lines]
    return [each for each in words if each[0] not in ENDLESS_OR_SLOW and not NOT_OURS.search(" ".join(each))]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, simulation = tmp_path_factory.mktemp("docs"), simulate(frames=260, truth_frames=30)
    write_sweep(folder / "sweep.igs.mha", simulation.sweep)
    write_sweep(folder / "truth.igs.mha", simulation.truth)
    dare.reconstruct(simulation.sweep).save(folder / "exam.dare")
    return folder


@pytest.fixture
def scratch(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "scratch"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, scratch):
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 1


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands_run(page, scratch, cli):
    for words in commands(page):
        outcome = cli(*words, *["--overwrite"] * ("-o" in words))
        assert outcome.code == 0, (words, outcome.err)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.is_file(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

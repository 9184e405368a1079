"""The pages in a real browser, from a copied folder."""

import json
import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from playwright.sync_api import sync_playwright

import bids_app
from bids_app.reports.group import write_group_page
from tests.datasets import connectome_site, contents, put, read_tsv, relmat

MARKUP, FORMULA = "<b>50%_$x$", "=1+1"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def out(tmp_path_factory, brains):
    folder, classes = tmp_path_factory.mktemp("pages"), (MARKUP, FORMULA)
    source = connectome_site(folder / "source", 44, 1, classes=classes)
    target = connectome_site(folder / "target", 22, 2, classes=classes)
    put(target, relmat("sub-<i>#x"), "broken")
    options = {"source_dir": source, "label_column": "group", "steps": 30}
    bids_app.group(target, folder / "out", **options)
    bids_app.evaluate(target, folder / "out", methods=["linear"], folds=1, **options)
    bids_app.participant(brains[0], folder / "out", participant_label="01", derivatives=brains[1])
    return (folder / "out").rename(folder / "moved elsewhere")


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if not program:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.mark.parametrize(
    ("name", "pictures"),
    [
        ("group", 5),
        ("evaluation", 4),
        ("sub-2x001", 3),
        ("sub-01", 4),
        ("sub-<i>#x", 0),
        ("logs/CITATION", 0),
    ],
)
def test_a_page_loads_whole_from_its_own_folder(browser, out, name, pictures):
    page, problems, loaded = browser.new_page(offline=True), [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: loaded.append(request.url))
    page.goto((out / f"{name}.html").as_uri())
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    links = page.eval_on_selector_all("a", "links => links.map(link => link.href)")
    paths = {
        url: Path(unquote(urlparse(url).path))
        for url in loaded + links
        if not url.startswith("data:")
    }
    assert problems == [] and len(widths) == pictures and all(widths)
    assert all(
        url.startswith("file:") and path.is_relative_to(out) and path.is_file()
        for url, path in paths.items()
    )
    assert sum(paths[url].stat().st_size for url in loaded if url in paths) < 2e6
    assert page.locator("i").count() == 0 and "50%_$x$" not in page.locator("b b").all_inner_texts()
    if name in ("group", "evaluation", "sub-2x001", "logs/CITATION"):
        assert MARKUP in page.inner_text("body")


def test_the_table_sorts_and_filters(browser, out):
    page = browser.new_page(offline=True)
    page.goto((out / "group.html").as_uri())

    def novelties():
        return [
            float(text)
            for text in page.locator("#scans tbody tr:visible td:nth-child(8)").all_inner_texts()
            if text
        ]

    unsorted = novelties()
    for descending in (False, True):
        page.get_by_role("button", name="Novelty").click()
        assert novelties() == sorted(unsorted, reverse=descending) != unsorted
    page.fill("#filter", "FAILED")
    assert page.locator("#scans tbody tr:visible a").all_inner_texts() == ["sub-<i>#x"]
    assert "accuracy" not in page.inner_text("body").lower()


def test_labels_stay_text_in_tables_and_latex(out):
    assert {row["prediction"] for row in read_tsv(out / "group_predictions.tsv")} == {
        MARKUP,
        "'=1+1",
        "n/a",
    }
    for name in ("evaluation_table-classes.tex", "logs/CITATION.tex"):
        assert r"\textless{}b\textgreater{}50\%\_\$x\$" in (out / name).read_text()
    assert (
        "<b>" not in (out / "model/README.md").read_text() + (out / "logs/CITATION.md").read_text()
    )


def test_reports_only_rebuilds_every_page(out, brains, tmp_path):
    copy = shutil.copytree(out, tmp_path / "copy")
    for page in copy.glob("sub-*.html"):
        page.unlink()
    (copy / "evaluation.html").unlink()
    (copy / "group.html").write_text("stale")
    bids_app.group(brains[0], copy, reports_only=True)
    assert contents(copy) == contents(out)


def test_two_thousand_scans_stay_a_small_page_that_filters(browser, out, tmp_path):
    copy = shutil.copytree(out, tmp_path / "copy")
    entries = json.loads((copy / "logs/group_results.json").read_text())[:20] * 100
    (copy / "logs/group_results.json").write_text(json.dumps(entries))
    path, page = write_group_page(copy), browser.new_page(offline=True)
    page.goto(path.as_uri())
    page.fill("#filter", "sub-2x007")
    assert page.inner_text("#shown") == "100 of 2000 shown." and path.stat().st_size < 2e6

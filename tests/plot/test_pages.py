"""The explorer and the report, in Chromium with no network."""

import csv
import io

import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from support import blobs, fitted, nearest

from briskmap import plot
from briskmap.diagnostics import Diagnosis
from briskmap.plot.colors import PALETTE

X, LABELS = blobs(300, centers=3)
Y = fitted(X).embedding_
ODD = ["</script><img src=x onerror=alert(1)>", "=SUM(A1)", 'a "b",\nc', "-5", "库 $title <!--"]
NAMES = [*ODD, *(f"item {row}" for row in range(len(ODD), 300))]


@pytest.fixture
def visit(browser, tmp_path):
    context, faults = browser.new_context(offline=True, viewport={"width": 900, "height": 600}), []

    def visit(html):
        (path := tmp_path / "page.html").write_text(html, "utf-8")
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog) or dialog.dismiss())
        page.on("request", lambda r: r.url.startswith(("file:", "blob:")) or faults.append(r.url))
        page.goto(path.as_uri())
        settle(page.frames[-1])
        return page

    yield visit
    context.close()
    assert faults == []


@pytest.fixture
def page(visit):
    columns = pl.DataFrame({"<b>name": NAMES, "kind": LABELS, "depth": X[:, 0]})
    return visit(plot.explore(Y, columns, X=X, color="kind", title=ODD[0]).html)


def settle(page):
    page.wait_for_function("window.explorer?.view.complete", timeout=120_000)


def place(page, row):
    box = page.locator("#map").bounding_box()
    return np.add(page.evaluate(f"explorer.view.screenOf({row})"), [box["x"], box["y"]])


def colors_at(page, rows):
    settle(page)
    image = imread(io.BytesIO(page.screenshot()))
    return np.array([image[int(y), int(x), :3] for x, y in (place(page, row) for row in rows)])


def drag(page, *corners):
    page.mouse.move(*corners[0])
    page.mouse.down()
    for corner in corners[1:]:
        page.mouse.move(*corner)
    page.mouse.up()


def saved(page):
    with page.expect_download() as download:
        page.click("#download")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_points_take_the_color_of_any_column(page):
    rows = range(0, 300, 30)
    expected = [to_rgb(PALETTE[LABELS[row]]) for row in rows]
    np.testing.assert_allclose(colors_at(page, rows), expected, atol=0.2)
    page.select_option("#color", label="depth")
    low, high = colors_at(page, [X[:, 0].argmin(), X[:, 0].argmax()])
    assert low[1] < 0.45 < 0.7 < high[1]  # from violet to yellow
    page.select_option("#color", label="reliability")
    assert page.inner_text("#legend").split() == ["reliability", "0", "1"]


def test_pan_and_zoom(page):
    before = place(page, 0), place(page, 1)
    drag(page, (300, 300), (340, 280))
    np.testing.assert_allclose(place(page, 0), before[0] + [40, -20], atol=0.01)
    page.click("#reset")
    page.mouse.move(*before[0])
    page.mouse.wheel(0, -500)
    page.wait_for_function("explorer.view.zoom > 2")
    np.testing.assert_allclose(place(page, 0), before[0], atol=2)
    assert np.linalg.norm(place(page, 1) - before[0]) > 2 * np.linalg.norm(before[1] - before[0])


def test_hover_shows_text_as_text_and_a_click_the_true_neighbors(page):
    page.mouse.move(*place(page, 0))
    assert f"<b>name\t{ODD[0]}" in page.inner_text("#tip")
    assert page.title() == ODD[0]
    page.mouse.click(*place(page, 0))
    listed = [int(text.split()[1]) for text in page.locator("#details li").all_inner_texts()]
    assert listed == nearest(X)[0].tolist()
    assert page.locator("img").count() == 0


def test_search(page):
    for query, count in ("ITEM 29", 11), ("#7", 16), ("nothing", 0):
        page.fill("#search", query)
        page.wait_for_selector(f"#count:text-is('{count} rows selected')")


def test_a_lasso_saves_its_rows(page):
    own = np.flatnonzero(LABELS == 1)
    ends = [place(page, row) for row in [*own[Y[own].argmin(0)], *own[Y[own].argmax(0)]]]
    (left, top), (right, bottom) = np.min(ends, 0) - 3, np.max(ends, 0) + 3
    page.click("#lasso")
    drag(page, (left, top), (right, top), (right, bottom), (left, bottom))
    rows = saved(page)
    assert [int(each["row"]) for each in rows] == own.tolist()
    written = np.float32([[each["umap1"], each["umap2"], each["depth"]] for each in rows])
    np.testing.assert_array_equal(written, np.c_[Y, X[:, 0]][own])
    drag(page, (1, 60), (615, 60), (615, 599), (1, 599))
    assert [each["<b>name"] for each in saved(page)[:5]] == [ODD[0], "'=SUM(A1)", *ODD[2:]]


def test_inline_in_a_notebook(visit):
    page = visit(plot.explore(Y, {"name": NAMES})._repr_html_())
    frame = page.frames[-1]
    frame.fill("#search", "item 100")
    frame.wait_for_selector("#details :text('item 100')")
    with page.expect_download() as download:
        frame.click("#download")
    assert download.value.path().read_text("utf-8-sig").endswith(",item 100\n")


def test_a_million_points_are_drawn_over_several_frames_and_all_can_be_picked(visit):
    points = np.random.default_rng(0).uniform(size=(1_000_000, 2)).astype(np.float32)
    points[-1] = 1.3
    side = points[:, 0] > 0.5
    page = visit(plot.explore(points, {"side": side}, color="side").html)
    rows = np.flatnonzero(np.abs(np.abs(points - 0.5) - 0.25).max(axis=1) < 0.2)[:6]
    expected = [to_rgb(PALETTE[int(side[row])]) for row in rows]
    np.testing.assert_allclose(colors_at(page, rows), expected, atol=0.45)
    page.mouse.move(*place(page, 999_999))
    assert "999999" in page.inner_text("#tip")
    one_frame = """async () => {
        const { view } = explorer, before = (view.budget = 20000);
        view.pan(5, 5);
        await new Promise(requestAnimationFrame);
        return view.layers[0].drawn / before;
    }"""
    assert 0.5 < page.evaluate(one_frame) < 2


@pytest.mark.parametrize("n_neighbors", [15, 3])
def test_the_report_finds_no_real_clusters_in_noise(n_neighbors):
    noise = np.random.default_rng(0).normal(size=(1000, 50))
    html = plot.report(noise, fitted(noise, n_neighbors=n_neighbors)).html
    assert "No real clusters were found" in html
    assert ">is real<" not in html


def test_the_report_finds_each_digit_a_real_cluster(digits):
    rows, digit = digits
    model = fitted(rows)
    html, labels = plot.report(rows, model).html, Diagnosis(rows, model).labels
    homes = {np.bincount(labels[digit == each]).argmax() for each in range(10)}
    assert len(homes) == 10
    for label in homes:
        size = np.sum(labels == label)
        assert f'Cluster {label}</button> ({size} rows) <span class="good">is real' in html
    assert "With another seed a point moves by" in html


def test_the_report_marks_moved_rows(visit):
    moved, wrong = [10, 50, 200], Y.copy()
    for row in moved:
        wrong[row] = Y[(LABELS[row] + 1) % 3 == LABELS].mean(axis=0) + row / 2000
    names = [f"<u>{at}" for at in range(20)]
    page = visit(plot.report(X, wrong, names=names, notes=[ODD[0]]).html)
    text = page.inner_text("#findings")
    assert "3 real clusters were found" in text
    assert "3 rows may be in the wrong cluster" in text
    assert ODD[0] in text
    assert "er <u>" in text
    page.click("#findings button:text-is('3 rows')")
    rows = saved(page)
    assert [(int(each["row"]), each["verdict"]) for each in rows] == [
        (m, "misplaced") for m in moved
    ]


def test_a_report_on_a_frame_of_mixed_columns():
    frame = pl.DataFrame({"kind": [f"k{label}" for label in LABELS], "a": X[:, 0], "b": X[:, 1]})
    assert "3 real clusters were found" in plot.report(frame, fitted(frame, metric="gower")).html

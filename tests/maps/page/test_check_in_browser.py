"""Checking a map from the keyboard, in real Chromium."""

import csv
import json

import numpy as np
import pytest
from maps.scenes import NAMES, bands_of, place_of, read, stripes, write
from playwright.sync_api import expect

from eigenwatch.cli.commands.map.output import rounded

MARKED_PIXEL = """() => {
    const box = (selector) => document.querySelector(selector).getBoundingClientRect();
    const [mark, view, scene] = [".check-mark", "#map", "img.leaflet-tile"].map(box);
    const middle = ({ left, right, top, bottom }) => [(left + right) / 2, (top + bottom) / 2];
    const [[x, y], [viewX, viewY], scale] = [middle(mark), middle(view), scene.width / 256];
    return [(x - scene.left) / scale, (y - scene.top) / scale, Math.hypot(x - viewX, y - viewY)];
}"""


def answer_truly(analyst, numbers):
    """By where the mark stands on the picture. Returns those pixels."""
    pixels = []
    for number in numbers:
        expect(analyst.page.locator("#check-title")).to_contain_text(f"Point {number} of 150")
        column, row, off_centre = analyst.page.evaluate(MARKED_PIXEL)
        assert off_centre < 2
        pixels.append([int(column), int(row)])
        analyst.press(str(stripes()[int(row), int(column)]))
    expect(analyst.page.locator("#check-title")).to_contain_text(f"Point {number + 1} of 150")
    return pixels


@pytest.mark.slow
def test_check_a_map_retrain_it_come_back_and_export(serve_stripes, headless, folder):
    write("scene.tif", bands_of(stripes(), noise=900))
    server = serve_stripes()
    analyst, saved = server.open_tab(), folder / "scene.check.geojson"
    page = analyst.page
    expect(page.locator("#tested")).to_contain_text("Optimistic")
    page.get_by_role("button", name="Check the map").click()
    pixels = answer_truly(analyst, range(1, 31))

    page.mouse.move(600, 330)
    expect(page.locator("#readout")).to_contain_text("column")
    assert not any(name in page.locator("#readout").inner_text() for name in NAMES.values())
    assert not page.locator(".map-tile:visible, .example:visible, #overall:visible").count()
    features = json.loads(saved.read_text())["features"][:30]
    places = np.array([each["geometry"]["coordinates"] for each in features])
    assert place_of("scene.tif").to_pixels(places, 4326).astype(int).tolist() == pixels
    assert [f["properties"]["class"] for f in features] == [
        NAMES[stripes()[y, x]] for x, y in pixels
    ]
    assert not (folder / "labels.edited.geojson").exists()

    for key, number in ("s", 32), ("Backspace", 31), ("Backspace", 30):
        analyst.press(key)
        expect(page.locator("#check-title")).to_contain_text(f"Point {number} of")
    answer_truly(analyst, [30])
    analyst.press("Escape")
    expect(page.locator("#tested")).to_contain_text("by 30 random points")
    expect(page.locator("#advice")).to_contain_text("90 more points would halve")

    speckled = page.locator("#classes").inner_text()
    page.get_by_label("Smoothing").focus()
    analyst.press("End")
    expect(page.locator("#classes")).not_to_have_text(speckled, use_inner_text=True)
    server.stop()
    analyst.expect_state("Reconnecting")
    server.start()
    page.reload()
    page.get_by_role("button", name="Go on checking: 30 of 150").click()
    answer_truly(analyst, range(31, 41))
    analyst.press("Escape")

    exported = read(analyst.export())
    assert (exported == stripes()).mean() > 0.97
    with page.expect_download() as download:
        page.get_by_role("link", name="Assessment").click()
    with open(download.value.path(), encoding="utf-8-sig") as file:
        assert sum(int(row["points"]) for row in csv.DictReader(file)) == 40
    beside = json.loads((folder / "scene.map.tif.assessment.json").read_text())
    expect(page.locator("#overall")).to_contain_text(
        "% ± ".join(rounded(100 * beside["overall"], 100 * beside["margin"]))
    )
    outcome = headless("scene.tif", "--labels=labels.edited.geojson", "--validation", saved)
    assert np.array_equal(read("map.tif"), exported)
    (told,) = outcome.events("assessment")
    assert all(told[key] == pytest.approx(beside[key], 1e-12) for key in ("overall", "margin"))


@pytest.mark.slow
def test_points_that_are_given_are_assessed_and_left_alone(serve_stripes, folder):
    points = "x,y,class\n500055,5199505,crops\n500305,5199505,forest\n500555,5199505,forest\n"
    (folder / "p.csv").write_text(points)
    page = serve_stripes("--validation=p.csv").open_tab().page
    expect(page.locator("#overall")).to_contain_text("67% ±")
    expect(page.locator("#advice")).to_contain_text("margins are rough")
    assert page.locator("#start-check").is_hidden()


@pytest.mark.slow
def test_a_functions_map_is_assessed_by_its_codes(serve_stripes, folder):
    (folder / "p.csv").write_text("x,y,class\n500055,5199505,1\n500555,5199505,1\n")
    asked = "--function=maps.plugins:bright", "--validation=p.csv"
    page = serve_stripes(*asked, labels=None).open_tab().page
    expect(page.locator("#overall")).to_contain_text("67% ±")
    assert page.locator("#tools").is_hidden() and page.locator("#smooth").is_hidden()


@pytest.mark.slow
def test_a_double_click_acts_once_and_back_outlasts_a_reload(serve_stripes):
    analyst = serve_stripes().open_tab()
    page, title = analyst.page, analyst.page.locator("#check-title")

    def double_click(button, has_acted):
        """Slowly enough for the page to move on between the clicks."""
        button.click()
        has_acted()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)

    page.get_by_role("button", name="Check the map").click()
    answer_truly(analyst, range(1, 16))
    double_click(page.locator("#answers button").first, lambda: expect(title).to_contain_text("17"))
    double_click(page.locator("#skip-point"), lambda: expect(title).to_contain_text("Point 18"))
    page.reload()
    expect(page.locator("#tested")).to_contain_text("16 random points; 1 skipped")
    page.get_by_role("button", name="Go on checking: 17 of 150").click()
    page.get_by_role("button", name="Back").click()
    expect(title).to_contain_text("Point 17")
    analyst.press("Escape")

    rows = page.locator("#classes li")
    double_click(rows.first.locator("button"), lambda: expect(rows).to_have_count(2))
    analyst.add_class("cloud")
    expect(rows).to_have_count(3)

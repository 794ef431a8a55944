"""A change map, in real Chromium."""

import io

import numpy as np
import pytest
from maps.scenes import read, two_dates
from PIL import Image
from playwright.sync_api import expect


@pytest.mark.slow
def test_swipe_move_the_threshold_name_a_kind_and_check(serve_stripes, headless):
    kinds = two_dates()
    analyst = serve_stripes("--before=before.tif", scene="after.tif", labels=None).open_tab()
    page, changed = analyst.page, analyst.page.locator('#classes [data-code="2"] span')
    analyst.expect_state("Up to date")
    expect(changed).to_contain_text("10.")
    automatic = changed.inner_text()

    def colour_at(column, row):
        page.wait_for_function(
            "!document.querySelector('img.leaflet-tile:not(.leaflet-tile-loaded)')"
        )
        return Image.open(io.BytesIO(page.screenshot())).getpixel(analyst.on_screen(column, row))

    def drag_divider(start, end):
        page.mouse.move(*analyst.on_screen(start, 90))
        page.mouse.down()
        page.mouse.move(*analyst.on_screen(end, 90), steps=3)
        page.mouse.up()

    page.get_by_label("Opacity").fill("0")
    page.add_style_tag(
        content=".leaflet-tile { opacity: 1 !important } #swipe span { display: none }"
    )
    forest, water = colour_at(37, 70), colour_at(55, 70)
    assert np.allclose(colour_at(37, 30), forest, atol=40)
    drag_divider(75, 10)
    assert np.allclose(colour_at(37, 30), water, atol=40) and not np.allclose(
        forest, water, atol=90
    )

    page.get_by_label("Threshold").fill("-2")
    expect(changed).not_to_have_text(automatic)
    page.get_by_role("button", name="Undo").click()
    expect(changed).to_have_text(automatic)
    page.get_by_label("Threshold").fill("0.5")
    expect(page.locator("#threshold-factor")).to_have_text("× 1.41")

    analyst.add_class("flood")
    analyst.outline((28, 23), (46, 23), (46, 45), (28, 45))
    exported = read(analyst.export())
    assert (exported == np.array([1, 3, 2])[kinds]).mean() > 0.995
    headless("after.tif", "--before=before.tif", "--labels=after.since.before.labels.geojson")
    assert np.array_equal(read("map.tif"), exported)

    page.get_by_role("button", name="Check the map").click()
    expect(page.locator(".check-mark")).to_have_count(2)
    page.get_by_label("Swipe between the dates").fill("50")
    page.add_style_tag(content="#map { background: #000 !important } #map * { opacity: 0 }")
    view = page.locator("#map").bounding_box()
    x, y = view["x"] + view["width"] // 2, view["y"] + view["height"] // 2
    seen = Image.open(io.BytesIO(page.screenshot())).convert("L")
    assert (seen.getpixel((x, y)), seen.getpixel((x, y + 60))) == (0, 255)  # the line has a gap
    for number in range(1, 25):
        expect(page.locator("#check-title")).to_contain_text(f"Point {number} of")
        analyst.press("1")
    expect(page.locator("#check-title")).to_contain_text("Point 25 of")
    expect(page.get_by_label("Swipe between the dates")).to_be_visible()
    analyst.press("Escape")
    expect(page.locator(".estimates tr").nth(1)).to_contain_text("150")

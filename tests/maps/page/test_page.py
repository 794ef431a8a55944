"""The page, in real Chromium."""

import io
import json
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
import rasterio
from maps.scenes import bands_of, read, square, stripes, write, write_geojson
from PIL import Image
from playwright.sync_api import expect
from shapely import box, union_all

PAINTED = """(tile) => {
    const pixel = [...tile.firstChild.getContext("2d").getImageData(0, 0, 1, 1).data];
    return "#" + pixel.map((n) => n.toString(16).padStart(2, "0")).join("");
}"""
WATER, FOREST = "#3987e5ff", "#1f8a4cff"


@pytest.mark.slow
def test_draw_two_classes_see_the_view_fill_pan_and_see_the_new_view_fill_next(serve, gate):
    truth = np.where(np.arange(2100) // 128 % 2, 2, 3).astype(np.uint8) * np.ones((1400, 1), "u1")
    write("wide.tif", bands_of(truth), tiled=True)
    slow = "--classifier=maps.plugins:Gated", "--workers=1"
    server = serve("wide.tif", "--tile-size=128", "--focus=270,270", *slow)
    analyst, made = server.open_tab(), server.tiles
    page = analyst.page

    def next_tiles(count):
        gate.allow(count)
        return {"{level},{x},{y}".format(**next(made)) for _ in range(count)}

    def true_colours():
        return {at: FOREST if int(at.split(",")[1]) % 2 else WATER for at in analyst.in_view()}

    # Refining starts a new edition, whose tile in hand would pass the gate and be made again.
    analyst.expect_state("Needs examples")
    for name, column in ("water", 30), ("forest", 160):
        analyst.add_class(name)
        analyst.draw(column, 200)
    expect(page.locator('.map-tile[data-state="working"]')).to_have_count(1)
    assert next_tiles(len(analyst.in_view())) == set(analyst.in_view())
    analyst.wait_until_all("done")
    assert analyst.in_view(PAINTED) == true_colours()

    first_view = set(analyst.in_view())
    page.locator("#plan").click(position={"x": 180, "y": 110})
    analyst.wait_until_all("waiting")
    assert not first_view & set(analyst.in_view())
    page.request.get(f"{page.url}static/mark.svg")  # the server has now read the new view
    next_tiles(1)  # which had started before the pan
    assert next_tiles(len(analyst.in_view())) == set(analyst.in_view())
    analyst.wait_until_all("done")
    assert analyst.in_view(PAINTED) == true_colours()

    page.locator("#plan").click(position={"x": 30, "y": 30})
    analyst.draw(290, 200)  # a correction: this water is to be forest
    analyst.wait_until_all("outdated", "working", "waiting")
    stale = {at: colour for at, colour in analyst.in_view(PAINTED).items() if at in first_view}
    assert stale and stale.items() <= true_colours().items()


def test_correct_undo_export_and_come_back(serve_stripes, folder):
    original = (folder / "labels.geojson").read_bytes()
    analyst = serve_stripes().open_tab()
    page, saved = analyst.page, folder / "labels.edited.geojson"
    expect(page.locator("#overall")).to_have_text("100%")

    name = "<img src=x> & cloud"
    analyst.add_class(name)
    analyst.draw(10, 50)
    assert json.loads(saved.read_text())["features"][-1]["properties"]["class"] == name
    expect(page.locator("#confusion")).to_contain_text(name)
    page.mouse.click(*analyst.on_screen(30, 70))
    page.get_by_role("button", name="Delete polygon").click()
    for key, polygons in (None, 6), ("Control+z", 7), ("Control+z", 6):
        if key:
            page.keyboard.press(key)
        expect(page.locator(".example")).to_have_count(polygons)

    expect(page.locator("#classes")).to_contain_text("50.04 ha")
    assert np.array_equal(read(analyst.export()), stripes())
    assert (folder / "labels.geojson").read_bytes() == original

    assert page.request.post(f"{page.url}map/edit", data="{").status == 400
    for absent in (
        "imagery/0-1-3/0/0/0/0.png",
        "imagery/0-1-2/0/0/1/0.png",
        "imagery/0-1-2/99/0/0/0.png",
        "download/assessment",
    ):
        assert page.request.get(f"{page.url}map/{absent}").status == 404

    page.reload()
    analyst.wait_until_all("done")
    expect(page.locator("#classes li")).to_have_count(4)
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    assert page.locator("#hint").is_hidden()
    analyst.press("Control+Shift+z")
    analyst.expect_polygons(7)


@pytest.mark.slow
def test_choose_how_the_scene_is_shown_and_keep_that_through_a_reload(serve_stripes):
    analyst = serve_stripes().open_tab()
    page = analyst.page
    analyst.wait_until_all("done")
    with page.expect_response("**/imagery/0-1-0/**") as picture:
        page.get_by_label("Shown as red").select_option("Band 1")
    red, green, blue, _ = np.array(Image.open(io.BytesIO(picture.value.body())))[:100, :150].T
    assert np.array_equal(red, blue) and (green.min(), green.max()) == (0, 255)

    as_classes = analyst.in_view(PAINTED)
    page.get_by_role("button", name="Confidence").click()
    assert analyst.in_view(PAINTED) != as_classes
    page.get_by_label("Opacity").fill("25")
    expect(page.locator(".map-tile canvas").first).to_have_css("opacity", "0.25")
    page.get_by_label("Brightness").focus()
    with page.expect_response("**/imagery/0-1-0/1/**") as picture:
        analyst.press("ArrowRight")
    brighter = np.array(Image.open(io.BytesIO(picture.value.body())))[:100, :150].T[1]
    assert (brighter >= green).all() and brighter.mean() > green.mean() + 3

    page.get_by_label("Shown as red").focus()
    analyst.press("d")
    expect(page.locator("#draw")).to_have_attribute("aria-pressed", "true")
    with page.expect_response("**/imagery/0-1-0/1/**"):
        page.reload()
    expect(page.locator(".map-tile canvas").first).to_have_css("opacity", "0.25")
    expect(page.get_by_role("button", name="Confidence")).to_have_attribute("aria-pressed", "true")


@pytest.mark.slow
@pytest.mark.parametrize("size", [(1280, 720), (390, 800)])
def test_the_page_opens_on_the_whole_scene_with_nothing_in_the_way(serve, cluster, size):
    write("large.tif", bands_of(stripes(1_300, 900)))
    with rasterio.open("large.tif", "r+") as raster:
        raster.descriptions = [f"surface reflectance, band {n}" for n in "123"]
    write_geojson(Path("l.geojson"), [("a", square(0, 0)), ("b", square(1_290, 890))])
    server = serve("large.tif", "--labels=l.geojson", f"--coordinator={cluster}")
    analyst = server.open_tab(*size)
    analyst.expect_state("Up to date")

    def boxes(selector):
        found = (each.bounding_box() for each in analyst.page.locator(selector).all())
        return [box(b["x"], b["y"], b["x"] + b["width"], b["y"] + b["height"]) for b in found]

    scene, (view,) = union_all(boxes(".example")).envelope, boxes("#map")
    assert view.contains(scene) and scene.area > view.area / 3
    assert not scene.intersects(union_all(boxes("#tools, #queue")))
    analyst.page.locator(".example").last.click(force=True)
    expect(analyst.page.locator("#relabel")).to_be_visible()
    (tools,), (zoom,) = boxes("#tools"), boxes(".leaflet-control-zoom")
    assert view.contains(tools) and not tools.intersects(zoom)
    assert all(each.bounds[2] - each.bounds[0] > 250 for each in boxes(".band"))


@pytest.mark.slow
def test_a_large_scene_shows_a_draft_and_then_refines_it(serve, cluster, folder):
    """Its stripes are far finer than the blocks that a draft picks."""
    truth = np.tile(stripes(150, 100), (41, 28))[:4096, :4096]
    write("large.tif", truth, tiled=True, compress="deflate")
    asked = "--labels=labels.geojson", "--tile-size=512", f"--coordinator={cluster}"
    analyst = serve("large.tif", *asked).open_tab(1000, 800)
    analyst.expect_state("Up to date")
    analyst.wait_until_all("done")
    pictures = "[...document.querySelectorAll('img.leaflet-tile')]"
    analyst.page.wait_for_function(f"{pictures}.every((img) => !img.src.includes('draft'))")
    (drawn,) = analyst.in_view("(tile) => tile.firstChild.toDataURL()").values()
    colours = np.array(Image.open(urlopen(drawn)))[0, :, 0]
    assert np.array_equal(np.diff(colours) != 0, np.diff(truth[0, ::8]) != 0)

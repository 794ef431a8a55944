"""What an analyst does is kept, and means one thing: in real Chromium, with real keystrokes."""

import json

import numpy as np
import pytest
from maps.scenes import bands_of, read, sparse, stripes, write
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def saved(path="labels.edited.geojson"):
    with open(path) as file:
        return json.load(file)


def classes_saved(*path):
    return [feature["properties"]["class"] for feature in saved(*path)["features"]]


def test_rename_a_class_by_typing(serve_stripes):
    server = serve_stripes()
    analyst, other = server.open_tab(), server.open_tab()
    page, names = analyst.page, analyst.page.get_by_label("Class name")
    names.first.dblclick()
    page.keyboard.type("dry 2")  # D and 2 are also shortcuts
    other.add_class("snow")
    expect(names).to_have_count(4)
    page.keyboard.type("nd crop\n")
    expect(other.page.get_by_label("Class name").first).to_have_value("dry 2nd crop")
    expect(page.locator("#draw")).to_have_attribute("aria-pressed", "false")

    analyst.press("Tab", "Tab", "Tab", "F2")
    page.keyboard.type("wood")
    analyst.press("Tab")
    expect(names.nth(1)).not_to_be_focused()
    expect(page.locator("#draw")).to_contain_text("wood")
    for typed, key in ("sea", "Escape"), ("wood", "Enter"):
        names.nth(2).dblclick()
        page.keyboard.type(typed)
        analyst.press(key)
        expect(names.nth(2)).to_have_value("water")
    expect(page.locator("#hint")).to_contain_text("cannot share a name")
    assert classes_saved()[:3] == ["dry 2nd crop", "wood", "water"]


def test_the_page_a_restart_and_the_command_make_one_map(serve_stripes, headless):
    write("scene.tif", bands_of(stripes(), noise=700))
    server = serve_stripes(labels=None)
    analyst = server.open_tab()
    for left, name in (2, "crops"), (27, "forest"), (52, "water"):
        analyst.add_class(name)
        for top in 5, 50:  # slanting edges run through the centres of pixels
            corners = (0, 10), (10, 0), (20, 30), (14, 36), (5, 25)
            analyst.outline(*((left + x, top + y) for x, y in corners))
    exported, overall = read(analyst.export()), analyst.page.locator("#overall").inner_text()
    outcome = headless("scene.tif", "--labels=scene.labels.geojson")
    assert np.array_equal(read("map.tif"), exported)
    assert overall == f"{outcome.events('accuracy')[0]['overall']:.1%}"
    server.stop()
    server.start()
    assert np.array_equal(read(server.open_tab().export()), exported)


def test_a_label_raster_scores_the_same_in_the_page(serve_stripes, headless):
    write("scene.tif", bands_of(stripes(), noise=900))
    patches = stripes() * (np.arange(100)[:, None] % 12 < np.arange(150) // 25 + 2)
    write("labels.tif", (patches | sparse(stripes())).astype("u1"))
    overall = headless("scene.tif", "--labels=labels.tif").events("accuracy")[0]["overall"]
    analyst = serve_stripes(labels="labels.tif").open_tab()
    expect(analyst.page.locator("#overall")).to_have_text(f"{overall:.1%}")
    assert np.array_equal(read(analyst.export()), read("map.tif"))
    analyst.add_class("snow")
    assert np.array_equal(read(analyst.export()), read("map.tif"))
    assert analyst.page.locator("#overall").inner_text() == f"{overall:.1%}"


def test_two_tabs_leave_each_others_work_alone(serve_stripes):
    server = serve_stripes()
    one, two = server.open_tab(), server.open_tab()
    one.draw(0, 50)
    two.expect_polygons(7)
    two.press("2")
    two.draw(50, 50)
    one.expect_polygons(8)
    one.press("Control+z", "Control+z")
    two.expect_polygons(7)
    assert classes_saved()[6:] == ["forest"]

    one.press("3", "d")
    one.click((100, 25), (140, 25))
    two.add_class("snow")
    expect(one.page.locator("#classes li")).to_have_count(4)
    one.click((140, 55))
    one.press("Enter", "Escape")
    two.expect_polygons(8)
    assert classes_saved()[6:] == ["forest", "water"]

    before = saved()["features"][6]["geometry"]
    one.click((70, 70))
    one.page.mouse.move(*one.on_screen(50, 90))
    one.page.mouse.down()
    one.page.mouse.move(*one.on_screen(30, 95), steps=3)
    two.page.get_by_label("Colour of forest").fill("#123456")
    expect(one.page.get_by_label("Colour of forest")).to_have_value("#123456")
    with one.page.expect_response("**/map/edit*"):
        one.page.mouse.up()
    assert saved()["features"][6]["geometry"] != before

    one.press("4", "d")
    one.click((5, 30), (25, 30), (25, 45))
    two.page.get_by_title("Remove snow").click()
    expect(one.page.locator("#classes li")).to_have_count(3)
    one.press("Enter")
    expect(one.page.locator("#hint")).to_contain_text("choose another")
    one.press("1", "Enter")
    two.expect_polygons(9)
    assert classes_saved()[8:] == ["crops"]


def test_scenes_of_one_name_keep_their_own_files(serve_stripes, folder):
    servers = []
    for name in "ab":
        (folder / name).mkdir()
        write(f"{name}/scene.tif", bands_of(stripes()))
        servers.append(serve_stripes(scene=f"{name}/scene.tif", labels=None))
    for server, lefts in zip(servers, [(2, 27), (27, 2)], strict=True):
        analyst = server.open_tab()
        for left in lefts:
            analyst.add_class(f"at {left}")
            analyst.outline((left, 5), (left + 20, 5), (left + 20, 40))
        analyst.export()
        server.stop()
    expect(analyst.page.locator("#saved")).to_contain_text("b-scene.labels.geojson")
    assert classes_saved("scene.labels.geojson") == ["at 2", "at 27"]
    assert (read("scene.map.tif")[0, 0], read("b-scene.map.tif")[0, 0]) == (1, 2)
    server.start()
    expect(server.open_tab().page.get_by_label("Class name").first).to_have_value("at 27")


def test_a_selection_stays_on_its_polygon_through_a_restart(serve_stripes):
    server = serve_stripes()
    analyst = server.open_tab()
    analyst.click((10, 15))
    analyst.press("Delete")
    analyst.expect_polygons(5)
    analyst.click((60, 15))
    server.stop()
    analyst.expect_state("Reconnecting")
    server.start()
    analyst.expect_state("Up to date")
    analyst.press("Delete")
    analyst.expect_polygons(4)
    assert classes_saved() == ["forest", "crops", "forest", "water"]


def test_small_and_quick_polygons_keep_every_corner(serve_stripes):
    analyst = serve_stripes().open_tab()
    mouse = analyst.page.mouse
    analyst.outline((10, 50), (18, 50), (18, 58), (10, 58))
    analyst.press("d")
    analyst.click((60, 50), (90, 50))
    analyst.press("Enter")
    expect(analyst.page.locator("#hint")).to_contain_text("this has 2")
    left, top = analyst.on_screen(0, 0)
    for count, (x, y) in enumerate([(100, 70), (90, 90), (60, 90), (45, 70)], 1):
        mouse.move(left + x, top + y)
        mouse.down(click_count=count)  # so quick that the browser counts them together
        mouse.move(left + x + 5, top + y)  # and the hand is already on its way
        mouse.up(click_count=count)
    analyst.press("Enter")
    analyst.expect_polygons(8)
    rings = [feature["geometry"]["coordinates"][0] for feature in saved()["features"][6:]]
    assert [len(ring) - 1 for ring in rings] == [4, 6]

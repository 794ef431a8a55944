"""Someone at the page, with a real mouse and keyboard."""

from playwright.sync_api import expect

expect.set_options(timeout=60_000)

IN_VIEW = """() => {
    const view = document.getElementById("map").getBoundingClientRect();
    return [...document.querySelectorAll(".map-tile")].filter((tile) => {
        const box = tile.getBoundingClientRect();
        return box.right > view.left && box.left < view.right
            && box.bottom > view.top && box.top < view.bottom;
    });
}"""


class Analyst:
    def __init__(self, page):
        self.page = page

    def in_view(self, what="(tile) => tile.dataset.state"):
        """Something about each tile on the screen, by level, x and y."""
        pairs = f"({IN_VIEW})().map((tile) => [tile.dataset.tile, ({what})(tile)])"
        return dict(self.page.evaluate(pairs))

    def wait_until_all(self, *states):
        every = f"({IN_VIEW})().every((tile) => {list(states)}.includes(tile.dataset.state))"
        self.page.wait_for_function(f"() => ({IN_VIEW})().length && {every}")

    def on_screen(self, column, row):
        corner = self.page.locator('[data-tile="0,0,0"]').bounding_box()
        return corner["x"] + column, corner["y"] + row

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def click(self, *places):
        for place in places:
            self.page.mouse.click(*self.on_screen(*place))

    def expect_polygons(self, count):
        expect(self.page.locator(".example")).to_have_count(count)

    def expect_state(self, word):
        expect(self.page.locator("#state")).to_have_text(word)

    def add_class(self, name):
        self.page.get_by_label("Name of a new class").click()
        self.page.keyboard.type(f"{name}\n")
        expect(self.page.locator("#draw")).to_contain_text(name)

    def draw(self, column, row):
        self.outline((column, row), (column + 40, row), (column + 40, row + 40), (column, row + 40))

    def outline(self, *corners):
        count = self.page.locator(".example").count()
        self.press("d")
        self.click(*corners)
        self.press("Enter", "Escape")
        self.expect_polygons(count + 1)

    def export(self):
        """The path of a download of the map."""
        self.page.get_by_role("button", name="Export").click()
        with self.page.expect_download() as download:
            self.page.get_by_role("link", name="Download").click()
        return download.value.path()

"""The page's Export button, without a browser."""

import asyncio
import contextlib
import threading
from pathlib import Path

import pytest
import rasterio

from eigenwatch.maps.options import MapOptions
from eigenwatch.maps.output.export import export
from eigenwatch.maps.page import server, session


class Analyst:
    def __init__(self):
        self.session = None
        self._changed = asyncio.Event()

    def hear(self, tile):
        self._changed.set()

    async def export(self):
        self.session.ask_for_export()
        while self.session.export["state"] not in ("done", "failed"):
            self._changed.clear()
            await self._changed.wait()
        return self.session.export


@pytest.fixture
def serving(cluster, folder, monkeypatch):
    @contextlib.asynccontextmanager
    async def start(labels=None, function=None):
        analyst, opened = Analyst(), asyncio.Event()

        def watched(*arguments):
            analyst.session = session.Session(*arguments)
            analyst.session.viewers.add(analyst.hear)
            opened.set()
            return analyst.session

        monkeypatch.setattr(server, "Session", watched)
        asked = {"labels": labels, "function": function, "coordinator": cluster}
        options = MapOptions(serve=True, out=Path("map.tif"), http="127.0.0.1:0", **asked)
        page = server.serve_map(["scene.tif"], options, lambda event: None)
        async with asyncio.timeout(60), asyncio.TaskGroup() as group:
            running = group.create_task(page)
            await opened.wait()
            yield analyst
            running.cancel()

    return start


async def test_when_every_tile_fails_the_old_map_stays(serving, folder):
    (folder / "map.tif").write_text("precious")
    async with serving(function="maps.plugins:fractions") as analyst:
        outcome = await analyst.export()
    assert (folder / "map.tif").read_bytes() == b"precious"
    assert "a whole number for each pixel" in outcome["cause"]


async def test_an_edit_made_while_the_map_is_written_is_in_it(serving, monkeypatch):
    loop, edited = asyncio.get_running_loop(), threading.Event()

    def rename():
        analyst.session.edit({"do": "rename_class", "code": 3, "name": "sea"})
        edited.set()

    def interrupted(*arguments):
        if not edited.is_set():
            loop.call_soon_threadsafe(rename)
            edited.wait(60)
        return export(*arguments)

    monkeypatch.setattr(session, "export", interrupted)
    async with serving(labels="labels.geojson") as analyst:
        outcome = await analyst.export()
    with rasterio.open("map.tif") as raster:
        assert raster.tags(1)["CLASS_3"] == outcome["classes"][2]["name"] == "sea"

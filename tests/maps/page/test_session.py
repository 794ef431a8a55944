"""The session behind the page, without a browser."""

import asyncio
import contextlib
import threading
from pathlib import Path

import numpy as np
import pytest
import rasterio
from maps.scenes import bands_of, read, sparse, stripes, write

from eigenwatch.maps.options import MapOptions
from eigenwatch.maps.output.export import export
from eigenwatch.maps.page import session
from eigenwatch.system.errors import InputError


class Analyst:
    def __init__(self):
        self.session = None
        self._changed = asyncio.Event()

    def hear(self, tile):
        self._changed.set()

    async def until(self, condition):
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def export(self):
        self.session.ask_for_export()
        await self.until(lambda: self.session.export["state"] in ("done", "failed"))
        return self.session.export


@pytest.fixture
def serving(cluster, folder, monkeypatch):
    real = session.Session

    @contextlib.asynccontextmanager
    async def start(**asked):
        analyst, opened = Analyst(), asyncio.Event()

        def watched(*arguments):
            analyst.session = real(*arguments)
            analyst.session.viewers.add(analyst.hear)
            opened.set()
            return analyst.session

        monkeypatch.setattr(session, "Session", watched)
        asked["coordinator"] = cluster
        options = MapOptions(serve=True, out=Path("map.tif"), http="127.0.0.1:0", **asked)
        page = session.serve_map(["scene.tif"], options, lambda event: None)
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


@pytest.fixture
def held_after_one_piece(monkeypatch):
    """A pass over a whole raster stops after its first piece, until this is set."""
    go_on, in_thread = threading.Event(), session.in_thread

    def held(work):
        def run(track):
            def holding(stage, steps):
                for step in track(stage, steps):
                    yield step
                    assert not isinstance(step, tuple) or go_on.wait(60)

            return work(holding)

        return in_thread(run)

    monkeypatch.setattr(session, "in_thread", held)
    yield go_on
    go_on.set()


async def test_a_label_raster_gives_a_draft_before_it_is_all_read(serving, held_after_one_piece):
    truth = stripes(1_100, 40).copy()
    truth[:, :1_025] = np.minimum(truth[:, :1_025], 2)
    write("scene.tif", bands_of(truth)), write("labels.tif", sparse(truth))
    async with serving(labels="labels.tif", smooth=3) as analyst:
        page = analyst.session
        await analyst.until(page.job.done.all)
        assert [each.code for each in page.editor.labels.classes] == [1, 2] and not page.measures
        with pytest.raises(InputError, match="still being read"):
            page.edit({"do": "add_class", "name": "too soon"})
        page.ask_for_export()
        held_after_one_piece.set()
        await analyst.export()
    assert np.array_equal(read("map.tif"), truth) and page.editor.labels.smooth == 3


async def test_tiles_come_before_the_relevance_is_read(serving, held_after_one_piece):
    relevant = np.indices((100, 150))[1] < 64
    write("r.tif", relevant.astype("u1"))
    async with serving(labels="labels.geojson", relevance="r.tif", tile_size=32) as analyst:
        await analyst.until(analyst.session.job.done.all)
        analyst.session.ask_for_export()
        held_after_one_piece.set()
        await analyst.export()
    assert np.array_equal(read("map.tif"), stripes() * relevant)

"""`eigenwatch map --serve`: prepare the scene, then serve the page until stopped."""

import contextlib
from functools import partial
from pathlib import Path

from eigenwatch.coordinator.web.server import HttpConfig, serve_http
from eigenwatch.maps.background import Track, in_thread
from eigenwatch.maps.events import Serving
from eigenwatch.maps.job.pool import open_pool
from eigenwatch.maps.job.store import TileStore
from eigenwatch.maps.page.cache import Cache, tiles_file
from eigenwatch.maps.page.files import PageFiles
from eigenwatch.maps.page.imagery import Imagery
from eigenwatch.maps.page.overviews import with_overviews
from eigenwatch.maps.page.routes import Page
from eigenwatch.maps.page.session import Session, Workspace
from eigenwatch.maps.queue.pyramid import Pyramid
from eigenwatch.maps.request import MapRequest
from eigenwatch.maps.scene.georeference import Georeference
from eigenwatch.maps.scene.opening import open_scene
from eigenwatch.maps.scene.relevance import tile_weights
from eigenwatch.maps.training import Trainer
from eigenwatch.maps.worker.scene import SceneReader
from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.events.processes import Warned


async def serve_map(
    request: MapRequest, http: HttpConfig, cache_folder: Path | None, on_event: OnEvent
) -> None:
    warnings: list[str] = []
    async with contextlib.AsyncExitStack() as stack:
        reader = stack.enter_context(contextlib.closing(open_scene(request.scene, warnings.append)))
        cache = stack.enter_context(contextlib.closing(Cache(cache_folder)))
        space = await in_thread(
            partial(_prepare, request, reader, cache.folder, warnings), on_event
        )
        tiles = tiles_file(cache.folder, space.scene, request.tile_size, space.editor.file.path)
        store = stack.enter_context(contextlib.closing(TileStore(tiles)))
        cache.keep(store.path)
        if space.scene.overviews:
            cache.keep(Path(space.scene.overviews))
        imagery = stack.enter_context(contextlib.closing(Imagery(space.scene, space.pyramid)))
        pool = await stack.enter_async_context(
            open_pool(request.pool, space.pyramid.count, on_event)
        )
        session = Session(space, pool, store, on_event)
        routes = Page(session, imagery).routes()
        url = await stack.enter_async_context(serve_http(http, routes))
        for text in warnings:
            on_event(Warned(text))
        on_event(Serving(url, str(space.editor.file.path)))
        await pool.serving(session.run())


def _prepare(
    request: MapRequest, reader: SceneReader, cache: Path, warnings: list[str], track: Track
) -> Workspace:
    request.check_outputs(reader)
    place = Georeference(reader.grid)
    pyramid = Pyramid.whole(place.width, place.height, request.tile_size)
    request.focus_pixel(pyramid)
    trainer = Trainer(request.priors, request.load_plugin())
    files = PageFiles(request, reader, warnings.append)
    editor, checker = files.open_editor(track), files.open_checker()
    weights = tile_weights(request.relevance, reader, pyramid, track)
    scene = with_overviews(reader, pyramid, cache, track)
    return Workspace(
        request, scene, reader, place, pyramid, weights, files, editor, checker, trainer, warnings
    )

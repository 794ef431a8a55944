"""`eigenwatch map --serve`: prepare the scene, then serve the page until stopped."""

import contextlib
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from eigenwatch.coordinator.web.server import HttpConfig, serve_http
from eigenwatch.maps.background import in_thread
from eigenwatch.maps.events import Serving
from eigenwatch.maps.inputs import MapInputs
from eigenwatch.maps.options import MapOptions
from eigenwatch.maps.output.store import TileStore
from eigenwatch.maps.page.cache import cache_key, open_cache
from eigenwatch.maps.page.files import PageFiles
from eigenwatch.maps.page.imagery import Imagery
from eigenwatch.maps.page.routes import Page
from eigenwatch.maps.page.session import Session
from eigenwatch.maps.scene.reader import with_overviews
from eigenwatch.maps.worker.pool import open_pool
from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.events.processes import Warned


async def serve_map(rasters: Sequence[str], options: MapOptions, on_event: OnEvent) -> None:
    http = HttpConfig(options.http, options.token, options.insecure)
    async with contextlib.AsyncExitStack() as stack:
        inputs = await in_thread(partial(MapInputs, rasters, options), on_event)
        stack.callback(inputs.close)
        files = await in_thread(partial(PageFiles, inputs), on_event)
        cached = stack.enter_context(open_cache(options.cache))
        scene_key, labels = cache_key(inputs.scene), files.editor.file.path
        tiles = f"tiles-{scene_key}-{options.tile_size}-{cache_key(labels.absolute())[:8]}.sqlite"
        store = stack.enter_context(closing(TileStore(cached(tiles))))
        folder = cached(f"overviews-1-{scene_key}")
        build = partial(with_overviews, inputs.reader, inputs.pyramid.levels, folder)
        inputs.scene = await in_thread(build, on_event)
        imagery = stack.enter_context(closing(Imagery(inputs.scene, inputs.pyramid)))
        pool = await stack.enter_async_context(open_pool(options, inputs.pyramid.count, on_event))
        session = Session(inputs, files, pool, store, on_event)
        url = await stack.enter_async_context(serve_http(http, Page(session, imagery).routes()))
        for text in inputs.warnings:
            on_event(Warned(text))
        on_event(Serving(url, str(labels)))
        await session.run()

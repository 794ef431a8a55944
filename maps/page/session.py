"""An analyst at work: every edit retrains, and every new model starts the map again."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from eigenwatch.maps.assessment.check import DRAWN_POINTS, draw_sample
from eigenwatch.maps.assessment.estimates import assess, write_report
from eigenwatch.maps.background import Track, in_thread
from eigenwatch.maps.classifiers.training import Folds
from eigenwatch.maps.events import Assessment, ClassArea, PolygonAccuracy, Serving
from eigenwatch.maps.inputs import MapInputs
from eigenwatch.maps.labels.classes import Labels, MapClass, as_kinds_of_change
from eigenwatch.maps.labels.sampling import Sampler, trace_label_raster
from eigenwatch.maps.options import MapOptions
from eigenwatch.maps.output.export import export
from eigenwatch.maps.output.job import FinishedMap, MapJob, Superseded, TileStore
from eigenwatch.maps.page.cache import cache_key, open_cache
from eigenwatch.maps.page.editing import MAX_EDITABLE
from eigenwatch.maps.page.files import PageFiles
from eigenwatch.maps.scene.pyramid import Bytes
from eigenwatch.maps.scene.reader import SceneReader, build_overviews, tile_weights, with_overviews
from eigenwatch.maps.worker.pool import open_pool
from eigenwatch.protocol.events import Event, Json, OnEvent, Warned, to_json
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.system.errors import EigenwatchError, InputError

_FINISHED_CHECK_S = 0.05
_HEAD_START_S = 3
"""For the first view, before the whole scene is read for its overviews."""


async def serve_map(rasters: Sequence[str], options: MapOptions, on_event: OnEvent) -> None:
    """The workers start as early as they can, and load while the page's own libraries do."""
    async with contextlib.AsyncExitStack() as stack:
        inputs = await in_thread(lambda _: MapInputs(rasters, options))
        stack.callback(inputs.close)
        pool = await stack.enter_async_context(open_pool(options, inputs.pyramid.count, on_event))
        files = await in_thread(lambda _: PageFiles(inputs))
        from eigenwatch.maps.page.server import serve_page

        cached = stack.enter_context(open_cache(options.cache))
        scene_key, labels = cache_key(inputs.scene), files.editor.file.path
        tiles = f"tiles-{scene_key}-{options.tile_size}-{cache_key(labels.absolute())[:8]}.sqlite"
        store = stack.enter_context(contextlib.closing(TileStore(cached(tiles))))
        folder = cached(f"overviews-1-{scene_key}")
        inputs.scene = with_overviews(inputs.reader, inputs.pyramid.levels, folder)
        session = Session(MapJob(inputs, pool, store), files, on_event)
        url = await stack.enter_async_context(serve_page(session))
        for text in inputs.warnings:
            on_event(Warned(text))
        on_event(Serving(url, str(labels)))
        await session.run()


class Session:
    def __init__(self, job: MapJob, files: PageFiles, on_event: OnEvent) -> None:
        self.job, self.inputs, self.editor, self.check = job, job.inputs, files.editor, files.check
        self.viewers: set[Callable[[int | None], None]] = set()
        """Each open page. It is given the number of a finished tile, or None for other news."""
        rasters = {"labels": files.label_raster, "relevance": job.inputs.options.relevance}
        self.unread = {role: path for role, path in rasters.items() if path}
        """Rasters that are read whole behind the open page. Until then the map is a draft."""
        self.training = True
        self.problem: str | None = None
        """Why there is no model."""
        self.folds: Folds | None = None
        self.accuracy: PolygonAccuracy | None = None
        self.measures: Json | None = None
        """The areas and the assessment, and whether they `hold` for the present map and points."""
        self.export: Json | None = None
        self._files, self._on_event = files, on_event
        self._sampler = Sampler(job.inputs.reader)
        self._edited, self._unmeasured = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        self._edited.set()
        self._unmeasured.set()
        duties = self._refine(), self._retrain_on_edits(), self._measure_and_export()
        await first_to_finish(self.job.run(self._take_tile), *duties)

    def edit(self, edit: Any, tab: str = "") -> None:
        if "labels" in self.unread:
            raise InputError("Not saved: the labels are still being read. Try again")
        try:
            self.editor.apply(edit, tab)
        finally:
            self._announce()  # a step that cannot be undone is dropped all the same
        self._retrain_soon()

    def _retrain_soon(self) -> None:
        self.training = True
        self._edited.set()
        self._outdate()

    async def step_check(self, step: Any) -> None:
        """To start is to draw the sample, as soon as the map is finished."""
        if step != {"do": "start"}:
            self.check.apply(step, self.editor.labels.classes)
            self._outdate()
            return
        while self.check.wants_sample:
            finished = await self._finished()
            self._require_tiles(finished)
            draw = partial(draw_sample, finished, DRAWN_POINTS, secrets.randbits(63))
            with contextlib.suppress(Superseded):
                sample = await in_thread(draw)
                if self.check.wants_sample:
                    self.check.start(sample, self.editor.labels.classes)
                    self._announce()
                return

    @property
    def _exporting(self) -> bool:
        return self.export is not None and self.export["state"] in ("waiting", "writing")

    def ask_for_export(self) -> None:
        if not self._exporting:
            self.export = {"state": "waiting"}
            self._unmeasured.set()
            self._announce()

    def _outdate(self) -> None:
        self.export = self.export if self._exporting else None
        self.measures = self.measures and self.measures | {"hold": False}
        self._unmeasured.set()
        self._announce()

    def _announce(self, tile: int | None = None) -> None:
        for viewer in self.viewers:
            viewer(tile)

    def _take_tile(self, tile: int, event: Event) -> None:
        self._on_event(event)
        self._announce(tile)

    async def _refine(self) -> None:
        """Does all that reads a whole raster, and has the drafts made again after each."""
        scene, pyramid, job = self.inputs.scene, self.inputs.pyramid, self.job
        if self.unread:
            weights = await in_thread(partial(self._read_whole, asyncio.get_running_loop()))
            if "relevance" in self.unread:
                job.weights = weights
                job.submit()
            self.unread.clear()
            self._announce()
        if scene.draft:
            await asyncio.sleep(_HEAD_START_S)
            try:
                await in_thread(partial(build_overviews, scene, pyramid.levels))
            except EigenwatchError as error:
                self._on_event(Warned(f"zooming out will be slow, with no overviews: {error}"))
            self.inputs.scene = scene.replace(draft=False)
            job.submit()
        await asyncio.Future()

    def _read_whole(self, loop: asyncio.AbstractEventLoop, track: Track) -> Bytes:
        """Hands drafts of the labels to the loop as it finds them, and returns the weights."""
        inputs, path = self.inputs, self.unread.get("labels")
        with contextlib.closing(SceneReader(inputs.scene.replace(draft=False))) as reader:
            for labels in trace_label_raster(path, reader, track, MAX_EDITABLE) if path else ():
                loop.call_soon_threadsafe(self._take_labels, labels)
            return tile_weights(inputs.options.relevance, reader, inputs.pyramid, track)

    def _take_labels(self, traced: Labels) -> None:
        labels = replace(self.editor.labels, classes=traced.classes, examples=traced.examples)
        self.editor.labels = as_kinds_of_change(labels) if self.inputs.change else labels
        self._retrain_soon()

    async def _retrain_on_edits(self) -> None:
        """Edits that come during a training are all covered by the next."""
        trainer = self.inputs.trainer
        while await self._edited.wait():
            self._edited.clear()
            labels, model = self.editor.labels, None
            try:
                if not self.inputs.options.function:
                    self.folds = folds = await in_thread(partial(self._sampler.folds, labels))
                    model = await asyncio.to_thread(trainer.learn, labels.classes, folds)
                self.problem = None
                self.job.start(model, labels)
                self._announce()
                if model and not (self.inputs.change or self._edited.is_set()):
                    self.accuracy = await asyncio.to_thread(trainer.test, labels.classes, folds)
            except EigenwatchError as error:
                self.problem, self.accuracy = str(error), None
                self.job.stop()
            self.training = self._edited.is_set()
            self._announce()

    async def _finished(self) -> FinishedMap:
        finest = self.inputs.pyramid.starts[1]
        while self.unread or self.training or self.job.owner.lacks[:finest].any():
            await asyncio.sleep(_FINISHED_CHECK_S)
        return FinishedMap(self.job)

    def _require_tiles(self, finished: FinishedMap) -> None:
        if self.problem:
            raise EigenwatchError(self.problem)
        if finished.is_empty:
            raise EigenwatchError(f"every tile failed: {next(iter(self.job.failed.values()))}")

    async def _measure_and_export(self) -> None:
        """Reads the whole of a map once, however often the points or the names change."""
        measured = None
        while await self._unmeasured.wait():
            finished = await self._finished()
            self._unmeasured.clear()
            classes = self.editor.labels.classes
            try:
                self._require_tiles(finished)
                if self._exporting:  # which counts the areas as it goes
                    await self._export(finished, classes)
                else:
                    if measured != (edition := (finished.fingerprint, finished.failed)):
                        areas, measured = await in_thread(finished.areas), edition
                    await self._measure(finished, areas.by_class(classes), classes)
            except Superseded:
                self.export = {"state": "waiting"} if self._exporting else None
            except EigenwatchError as error:
                if self._exporting:
                    self.export = {"state": "failed", "cause": str(error)}
                    self._unmeasured.set()
                else:
                    self.measures = None
            self._announce()

    async def _measure(
        self, finished: FinishedMap, areas: list[ClassArea], classes: Sequence[MapClass]
    ) -> Assessment | None:
        told, problem = None, None
        if points := self.check.telling_points:
            mapped = await asyncio.to_thread(finished.classes_at, points.places)
            try:
                told = await asyncio.to_thread(assess, points, mapped, areas, self.folds, classes)
            except InputError as error:
                problem = str(error)
        hold = not self._unmeasured.is_set()
        self.measures = {"areas": areas, "assessment": told, "problem": problem, "hold": hold}
        return told

    async def _export(self, finished: FinishedMap, classes: Sequence[MapClass]) -> None:
        self.export = {"state": "writing"}
        paths, tags = await asyncio.to_thread(self._files.outputs)
        self._on_event(written := await in_thread(partial(export, finished, classes, paths, tags)))
        if told := await self._measure(finished, written.classes, classes):
            self._on_event(told := write_report(paths[0], told))
        done = {"state": "done", **to_json(written), "report": told.files if told else ()}
        # If something came meanwhile, the files lack it.
        self.export = {"state": "waiting"} if self._unmeasured.is_set() else done

"""`eigenwatch map --out`: train, map every tile, and write the result."""

import contextlib
import time
from functools import partial
from pathlib import Path

import numpy as np

from eigenwatch.maps.assessment.estimates import Training, assess, reference_codes
from eigenwatch.maps.assessment.points import read_points
from eigenwatch.maps.assessment.report import write_report
from eigenwatch.maps.background import Track, in_thread
from eigenwatch.maps.classifiers.samples import Folds
from eigenwatch.maps.events import StageProgress
from eigenwatch.maps.job.export import export
from eigenwatch.maps.job.finished import FinishedMap
from eigenwatch.maps.job.map_job import MapJob
from eigenwatch.maps.job.pool import WorkerPool, open_pool
from eigenwatch.maps.job.store import TileStore, fingerprint_of
from eigenwatch.maps.labels.classes import Labels
from eigenwatch.maps.labels.files import is_label_raster, placing_advice, read_label_shapes
from eigenwatch.maps.labels.rasters import labelled_at, sample_label_raster
from eigenwatch.maps.labels.sampling import Sampler, beneath
from eigenwatch.maps.queue.messages import MapModel, Result
from eigenwatch.maps.queue.order import Order
from eigenwatch.maps.queue.pyramid import Pyramid
from eigenwatch.maps.request import MapRequest
from eigenwatch.maps.scene.georeference import Georeference
from eigenwatch.maps.scene.opening import open_scene
from eigenwatch.maps.scene.relevance import tile_weights
from eigenwatch.maps.training import Trainer, accuracy_event
from eigenwatch.protocol.events import Event, OnEvent
from eigenwatch.protocol.events.processes import Log, Warned
from eigenwatch.system.errors import EigenwatchError, InputError

_FIRST_ANSWER_S = 15
_COORDINATOR_RETURN_S = 120
_SLOW_START_S = 5
_NARROW_STRIP_PIXELS = 4_096


async def make_map(request: MapRequest, on_event: OnEvent) -> None:
    run = _Run(request, on_event)
    with contextlib.closing(run.reader):
        await run.prepare()
        await run.make()


class _Run:
    def __init__(self, request: MapRequest, on_event: OnEvent) -> None:
        self._request = request
        self._on_event = on_event
        self._notes: list[Event] = []
        """Held back until the input has passed every check, so that a refusal stays one line."""
        self._started_s = time.monotonic()
        self._plugin = request.load_plugin()
        self.reader = open_scene(request.scene, self._warn)
        self._place = Georeference(self.reader.grid)
        self._pyramid = Pyramid(self._place.width, self._place.height, request.tile_size)
        self._view = request.view(self._pyramid)
        self._labels = Labels()
        self._training: Training | None = None
        self._answered = False
        self._said: set[str] = set()

    async def prepare(self) -> None:
        request = self._request
        request.check_outputs(self.reader)
        self._points = request.validation and read_points(
            request.validation, self._place, self._warn
        )
        model = None if request.is_function else await in_thread(self._train, self._on_event)
        extras = len(request.outputs.by_layer()) > 1
        if self._points and self._labels.classes:  # a mismatch is better told before the work
            reference_codes(self._points, {c.code: c.name for c in self._labels.classes})
        smooth = request.smooth or self._labels.smooth
        if smooth > 1 and not request.smooth:
            self._notes.append(Log(f"Smoothing by {smooth}, as the labels were saved"))
        self._recipe = request.recipe(self.reader.scene, self._pyramid, model, smooth, extras)
        weigh = partial(tile_weights, request.relevance, self.reader, self._pyramid)
        self._weights = await in_thread(weigh, self._on_event)
        self._total = int(np.count_nonzero(self._weights))

    async def make(self) -> None:
        request = self._request
        store = TileStore(Path(f"{request.outputs.classes}.partial"))
        worth_keeping = True
        try:
            async with open_pool(request.pool, self._total, self._on_event) as pool:
                await self._map_tiles(pool, store)
            await self._write()
            worth_keeping = False
        finally:
            worth_keeping = worth_keeping and not store.is_empty()
            store.close()
            if not worth_keeping:
                store.path.unlink(missing_ok=True)

    def _warn(self, text: str) -> None:
        self._notes.append(Warned(text))

    def _train(self, track: Track) -> MapModel:
        folds = self._read_labels(track)
        trainer, classes = Trainer(self._request.priors, self._plugin), self._labels.classes
        model = trainer.fit(classes, folds.training())
        for each in classes:
            if each.code not in folds.by_code:
                self._warn(f"the class {each.name!r} has no labelled pixel with data")
        confusion = trainer.test(classes, folds)
        self._notes.append(accuracy_event(classes, folds, confusion))
        return model

    def _read_labels(self, track: Track) -> Folds:
        choice = self._request.labels
        assert choice is not None
        if is_label_raster(choice.path):
            labels, folds = sample_label_raster(choice.path, self.reader, track)
            covers = partial(labelled_at, choice.path, self.reader)
        else:
            labels = read_label_shapes(choice, self._place, self._warn)
            sampler, covers = Sampler(self.reader), partial(beneath, labels.examples)
            folds = sampler.folds(labels, track)
            if sampler.barren:
                counts = f"{len(sampler.barren):,} of {len(labels.examples):,}"
                self._warn(f"{counts} labels lie outside the scene or where it has no data")
        if not folds.by_code:
            raise InputError(
                f"no label in {choice.path} lies on the scene where it has data: "
                f"{placing_advice(choice.path)}"
            )
        self._labels, self._training = labels, Training(folds.pixels, covers)
        return folds

    async def _map_tiles(self, pool: WorkerPool, store: TileStore) -> None:
        job = self._job = MapJob(
            pool, self._pyramid, self._order(), store, self._weights, self._show_tile
        )
        job.look_at(self._view)
        job.start(self._recipe, fingerprint_of(self._recipe, self._plugin))
        self._resumed = self._total - job.waiting
        if self._resumed:
            text = f"Resuming: {self._resumed:,} of {self._total:,} tiles were already done"
            self._notes.append(Log(text))
        self._submitted_s = time.monotonic()
        self._on_event(StageProgress("Mapping", self._resumed, self._total))
        if job.waiting:
            await pool.serving(job.run(done=self._finished))
        self._release_notes()

    def _order(self) -> Order:
        """A tile of a wide, untiled file decodes whole rows, so rings would read it many times."""
        widest = max(source.raster.block_shapes[0][1] for source in self.reader.sources)
        free = self._view is None and self._request.relevance is None
        by_rows = free and widest > _NARROW_STRIP_PIXELS
        return self._request.order or (Order.ROWS if by_rows else Order.VIEW)

    def _finished(self) -> bool:
        job, address = self._job, self._request.pool.coordinator
        if not job.waiting:
            return True
        if job.refusal:
            raise InputError(job.refusal)
        self._answered = self._answered or job.job_status is not None
        if job.silent_s > (_COORDINATOR_RETURN_S if self._answered else _FIRST_ANSWER_S):
            hint = "run again to resume" if self._answered else "check its address and --key"
            raise EigenwatchError(f"no answer from the coordinator at {address}: {hint}")
        if job.job_status and job.job_status.unfit:
            self._say_once(f"A worker is sitting this map out: {job.job_status.cause}")
        overdue = time.monotonic() > self._submitted_s + _SLOW_START_S
        if job.job_status and not job.job_status.workers and overdue:
            self._say_once("Waiting for a worker")
        return False

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._on_event(Log(text))

    def _release_notes(self) -> None:
        while self._notes:
            self._on_event(self._notes.pop(0))

    def _show_tile(self, result: Result) -> None:
        self._release_notes()
        self._on_event(self._job.event_of(result))
        self._on_event(StageProgress("Mapping", self._total - self._job.waiting, self._total))

    async def _write(self) -> None:
        job, failed = self._job, self._job.failed
        if len(failed) < self._total:
            finished, outputs = FinishedMap(job, self._place), self._request.outputs
            write = partial(export, finished, self._labels.classes, outputs)
            event = await in_thread(write, self._on_event)
            seconds = round(time.monotonic() - self._started_s, 3)
            self._on_event(event.replace(tiles=self._total, resumed=self._resumed, seconds=seconds))
            if points := self._points:
                mapped = finished.classes_at(points.places)
                assessment = assess(points, mapped, event.classes, self._training)
                for text in assessment.warnings:
                    self._on_event(Warned(text))
                self._on_event(write_report(outputs.classes, assessment))
        if failed:
            raise EigenwatchError(
                f"{len(failed):,} of {self._total:,} tiles failed, and a second run tries only "
                f"those. The first cause: {next(iter(failed.values()))}"
            )

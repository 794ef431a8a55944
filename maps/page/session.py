"""An analyst at work: every edit retrains, and every new model starts the map again."""

import asyncio
import contextlib
import secrets
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from eigenwatch.maps.assessment.check import DRAWN_POINTS, MapCheck
from eigenwatch.maps.assessment.estimates import Training
from eigenwatch.maps.assessment.report import write_report
from eigenwatch.maps.assessment.sampling import draw_sample
from eigenwatch.maps.background import Track, in_thread
from eigenwatch.maps.events import Assessment, MapWritten, PolygonAccuracy
from eigenwatch.maps.job.export import export
from eigenwatch.maps.job.finished import FinishedMap, Superseded
from eigenwatch.maps.job.map_job import MapJob
from eigenwatch.maps.job.pool import WorkerPool
from eigenwatch.maps.job.store import TileStore, fingerprint_of
from eigenwatch.maps.labels.classes import Labels
from eigenwatch.maps.labels.sampling import Sampler, beneath
from eigenwatch.maps.page.checking import Checker
from eigenwatch.maps.page.editing import Editor
from eigenwatch.maps.page.files import PageFiles
from eigenwatch.maps.page.measuring import Measurer, Measures, assessed
from eigenwatch.maps.queue.messages import MapModel, Result, Scene
from eigenwatch.maps.queue.order import Order
from eigenwatch.maps.queue.pyramid import Bytes, Pyramid
from eigenwatch.maps.request import MapRequest
from eigenwatch.maps.scene.georeference import Georeference
from eigenwatch.maps.training import Trainer, accuracy_event
from eigenwatch.maps.worker.scene import SceneReader
from eigenwatch.protocol.events import Json, OnEvent, to_json
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.system.errors import EigenwatchError

_FINISHED_CHECK_S = 0.05


class Viewer(Protocol):
    """An open page."""

    def tile_done(self, tile: int) -> None: ...

    def changed(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Workspace:
    """What is prepared before the page opens."""

    request: MapRequest
    scene: Scene
    reader: SceneReader
    place: Georeference
    pyramid: Pyramid
    weights: Bytes
    files: PageFiles
    editor: Editor
    checker: Checker
    trainer: Trainer
    warnings: list[str]


class Session:
    def __init__(
        self, space: Workspace, pool: WorkerPool, store: TileStore, on_event: OnEvent
    ) -> None:
        self.space = space
        order = space.request.order or Order.VIEW
        self.job = MapJob(pool, space.pyramid, order, store, space.weights, self._take_result)
        self.job.look_at(space.request.view(space.pyramid))
        self.viewers: set[Viewer] = set()
        self.training = True
        self.problem: str | None = None
        """Why there is no model."""
        self.barren: list[str] = []
        self.accuracy: PolygonAccuracy | None = None
        self.measures: Measures | None = None
        self.measures_hold = False
        """Whether they are of the present map and points."""
        self.export: Json | None = None
        self._on_event = on_event
        self._sampler = Sampler(space.reader)
        self._trained_on: Training | None = None
        self._edited, self._unmeasured = asyncio.Event(), asyncio.Event()
        self._export_asked = asyncio.Event()
        self._model_in_use = asyncio.Lock()

    async def run(self) -> None:
        self._edited.set()
        self._unmeasured.set()
        duties = self._retrain_on_edits(), self._measure_when_finished(), self._export_on_request()
        await first_to_finish(self.job.run(), *duties)

    def edit(self, edit: Any, tab: str = "") -> None:
        editor = self.space.editor
        classes = editor.labels.classes
        try:
            editor.apply(edit, tab)
        finally:
            self._announce()  # a step that cannot be undone is dropped all the same
        self.training = True
        self._edited.set()
        self._outdate()
        self.space.checker.follow_renames(classes, editor.labels.classes)

    async def start_check(self) -> None:
        """Draw the sample, as soon as the map is finished."""
        space = self.space
        while space.checker.wants_sample:
            finished = await self._finished()
            self._require_tiles()
            names = {each.code: each.name for each in space.editor.labels.classes}
            draw = partial(draw_sample, finished, DRAWN_POINTS, secrets.randbits(63))
            with contextlib.suppress(Superseded):
                sample = await in_thread(draw, lambda event: None)
                if space.checker.wants_sample:
                    names = {code: names.get(code, str(code)) for code in sample.shares}
                    space.checker.save(MapCheck.of(sample, names, space.place))
                    self._announce()
                return

    def check(self, step: Any) -> None:
        self.space.checker.apply(step, self.space.editor.labels.classes)
        self._outdate()

    def ask_for_export(self) -> None:
        self.export = self.export if self._export_asked.is_set() else {"state": "waiting"}
        self._export_asked.set()
        self._announce()

    def _outdate(self) -> None:
        if self.export and self.export["state"] in ("done", "failed"):
            self.export = None
        self.measures_hold = False
        self._unmeasured.set()
        self._announce()

    def _announce(self) -> None:
        for viewer in self.viewers:
            viewer.changed()

    def _take_result(self, result: Result) -> None:
        self._on_event(self.job.event_of(result))
        for viewer in self.viewers:
            viewer.tile_done(result.tile)

    async def _retrain_on_edits(self) -> None:
        """Edits that come during a training are all covered by the next."""
        while await self._edited.wait():
            async with self._model_in_use:
                self._edited.clear()
                try:
                    await self._retrain(self.space.editor.labels)
                except EigenwatchError as error:
                    self.problem, self.accuracy = str(error), None
                    self.job.stop()
            self.training = self._edited.is_set()
            self._announce()

    async def _retrain(self, labels: Labels) -> None:
        if self.space.request.is_function:
            self._start(None, labels.smooth)
            return
        trainer, imported = self.space.trainer, self.space.editor.imported_folds
        folds = await in_thread(partial(self._sampler.folds, labels), lambda event: None)
        folds = imported or folds
        self.barren = [example.id for example in self._sampler.barren]
        self._trained_on = Training(folds.pixels, partial(beneath, labels.examples))
        model = await asyncio.to_thread(trainer.fit, labels.classes, folds.training())
        self._start(model, labels.smooth)
        if not self._edited.is_set():
            confusion = await asyncio.to_thread(trainer.test, labels.classes, folds)
            self.accuracy = accuracy_event(labels.classes, folds, confusion)

    def _start(self, model: MapModel | None, smooth: int) -> None:
        space, self.problem = self.space, None
        recipe = space.request.recipe(space.scene, space.pyramid, model, smooth, model is not None)
        fingerprint = fingerprint_of(recipe, space.trainer.plugin)
        # A new name or colour is no new model.
        if fingerprint != self.job.fingerprint or self.job.failed:
            self.job.start(recipe, fingerprint)
        self._announce()

    async def _finished(self) -> FinishedMap:
        while self.training or self.job.waiting_at_full_resolution:
            await asyncio.sleep(_FINISHED_CHECK_S)
        return FinishedMap(self.job, self.space.place)

    def _require_tiles(self) -> None:
        if self.problem:
            raise EigenwatchError(self.problem)
        if not self.job.done[: self.space.pyramid.starts[1]].any():
            raise EigenwatchError(f"every tile failed: {next(iter(self.job.failed.values()))}")

    async def _measure_when_finished(self) -> None:
        measurer, space = Measurer(), self.space
        while await self._unmeasured.wait():
            finished = await self._finished()
            self._unmeasured.clear()
            subject = space.editor.labels.classes, space.checker.telling_points, self._trained_on
            try:
                self._require_tiles()
                measure = partial(measurer.measure, finished, *subject)
                self.measures = await in_thread(measure, lambda event: None)
            except Superseded:
                continue
            except EigenwatchError:
                self.measures = None
            self.measures_hold = not self._unmeasured.is_set()
            self._announce()

    async def _export_on_request(self) -> None:
        while await self._export_asked.wait():
            finished, space = await self._finished(), self.space
            labels, points = space.editor.labels, space.checker.points
            try:
                async with self._model_in_use:
                    self._require_tiles()
                    self.export = {"state": "writing"}
                    write = partial(self._write, finished, labels)
                    written, assessment = await in_thread(write, lambda event: None)
                for event in filter(None, (written, assessment)):
                    self._on_event(event)
                if labels is not space.editor.labels or points is not space.checker.points:
                    self.export = {"state": "waiting"}  # the files lack what came meanwhile
                    continue
                report = assessment.files if assessment else ()
                self.export = {"state": "done", **to_json(written), "report": report}
            except EigenwatchError as error:
                self.export = {"state": "failed", "cause": str(error)}
            self._export_asked.clear()
            self._announce()

    def _write(
        self, finished: FinishedMap, labels: Labels, track: Track
    ) -> tuple[MapWritten, Assessment | None]:
        outputs, points = self.space.files.outputs(), self.space.checker.telling_points
        written = export(finished, labels.classes, outputs, track)
        assessment = assessed(finished, written.classes, points, self._trained_on).assessment
        return written, assessment and write_report(outputs.classes, assessment)

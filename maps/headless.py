"""`eigenwatch map --out`: train, map every tile, and write the result."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from eigenwatch.maps.assessment.estimates import assess, reference_codes, write_report
from eigenwatch.maps.assessment.points import read_points
from eigenwatch.maps.background import Track, in_thread
from eigenwatch.maps.classifiers.samples import Folds
from eigenwatch.maps.events import StageProgress
from eigenwatch.maps.inputs import MapInputs
from eigenwatch.maps.labels.classes import Labels
from eigenwatch.maps.labels.examples import read_labels
from eigenwatch.maps.labels.rasters import sample_label_raster
from eigenwatch.maps.labels.sampling import Sampler
from eigenwatch.maps.options import MapOptions
from eigenwatch.maps.output.export import export
from eigenwatch.maps.output.job import FinishedMap, MapJob
from eigenwatch.maps.output.store import TileStore
from eigenwatch.maps.queue.messages import MapModel
from eigenwatch.maps.worker.pool import WorkerPool, open_pool
from eigenwatch.protocol.events import Event, OnEvent
from eigenwatch.protocol.events.processes import Log, Warned
from eigenwatch.system.errors import EigenwatchError, InputError

_FIRST_ANSWER_S = 15
_COORDINATOR_RETURN_S = 120
_SLOW_START_S = 5


async def make_map(rasters: Sequence[str], options: MapOptions, on_event: OnEvent) -> None:
    started_s = time.monotonic()
    with contextlib.ExitStack() as stack:
        inputs = await in_thread(partial(MapInputs, rasters, options), on_event)
        stack.callback(inputs.close)
        points = inputs.validation and read_points(inputs.validation, inputs.place, inputs.warn)
        labels, folds, model = Labels(), None, None
        notes: list[Event] = []
        if not options.function:
            labels, folds = await in_thread(partial(_read_labels, inputs), on_event)
            model = await asyncio.to_thread(inputs.trainer.fit, labels.classes, folds.training())
            notes.append(await asyncio.to_thread(inputs.trainer.test, labels.classes, folds))
            if points:  # a mismatch is better told before the work
                reference_codes(points, {each.code: each.name for each in labels.classes})
        if labels.smooth > 1 and not options.smooth:
            notes.append(Log(f"Smoothing by {labels.smooth}, as the labels were saved"))
        store = TileStore(Path(f"{inputs.outputs[0]}.partial"))
        stack.callback(store.close)
        async with open_pool(options, inputs.tiles, on_event) as pool:
            run = _Run(inputs, pool, store, [*map(Warned, inputs.warnings), *notes], on_event)
            resumed = await run.map_tiles(model, options.smooth or labels.smooth)
        finished, failed = FinishedMap(run.job), run.job.failed
        if not finished.is_empty:
            write = partial(export, finished, labels.classes, inputs.outputs, {})
            written = await in_thread(write, on_event)
            seconds = round(time.monotonic() - started_s, 3)
            on_event(written.replace(tiles=inputs.tiles, resumed=resumed, seconds=seconds))
            if points:
                told = assess(points, finished.classes_at(points.places), written.classes, folds)
                for text in told.warnings:
                    on_event(Warned(text))
                on_event(write_report(inputs.outputs[0], told))
        if failed:
            raise EigenwatchError(
                f"{len(failed):,} of {inputs.tiles:,} tiles failed, and a second run tries only "
                f"those. The first cause: {next(iter(failed.values()))}"
            )
    store.path.unlink(missing_ok=True)


def _read_labels(inputs: MapInputs, track: Track) -> tuple[Labels, Folds]:
    file = inputs.labels
    assert file is not None
    if file.is_raster():
        labels, folds = sample_label_raster(file.path, inputs.reader, track)
    else:
        labels = read_labels(file, inputs.place, inputs.warn)
        folds = Sampler(inputs.reader).folds(labels, track)
    if not folds.by_code:
        raise InputError(
            f"no label in {file.path} lies on the scene where it has data: {file.placing_advice()}"
        )
    if folds.barren:
        counts = f"{len(folds.barren):,} of {len(labels.examples):,}"
        inputs.warn(f"{counts} labels lie outside the scene or where it has no data")
    for each in labels.classes:
        if each.code not in folds.by_code:
            inputs.warn(f"the class {each.name!r} has no labelled pixel with data")
    return labels, folds


class _Run:
    """Tells of a job's progress. `notes` wait for its first tile, as workers may yet refuse it."""

    def __init__(
        self,
        inputs: MapInputs,
        pool: WorkerPool,
        store: TileStore,
        notes: list[Event],
        on_event: OnEvent,
    ) -> None:
        self.job = MapJob(inputs, pool, store, lambda _, event: self._tell(event))
        self._inputs, self._notes, self._on_event = inputs, notes, on_event
        self._say_once = cache(lambda text: on_event(Log(text)))
        self._overdue_s = time.monotonic() + _SLOW_START_S
        self._answered = False

    async def map_tiles(self, model: MapModel | None, smooth: int) -> int:
        """Returns how many an earlier run had done."""
        self.job.start(model, smooth)
        total = self._inputs.tiles
        if resumed := total - self.job.owner.waiting:
            self._notes.append(Log(f"Resuming: {resumed:,} of {total:,} tiles were already done"))
        self._on_event(StageProgress("Mapping", resumed, total))
        if resumed < total:
            await self.job.run(done=self._finished)
        self._tell()
        return resumed

    def _tell(self, *events: Event) -> None:
        notes, self._notes, total = self._notes, [], self._inputs.tiles
        progress = StageProgress("Mapping", total - self.job.owner.waiting, total)
        for event in (*notes, *events, progress):
            self._on_event(event)

    def _finished(self) -> bool:
        owner, address = self.job.owner, self._inputs.options.coordinator
        if not owner.waiting:
            return True
        if owner.refusal:
            raise InputError(owner.refusal)
        if status := owner.job_status:
            self._answered = True
            if status.unfit:
                self._say_once(f"A worker is sitting this map out: {status.cause}")
            if not status.workers and time.monotonic() > self._overdue_s:
                self._say_once("Waiting for a worker")
        if owner.silent_s > (_COORDINATOR_RETURN_S if self._answered else _FIRST_ANSWER_S):
            hint = "run again to resume" if self._answered else "check its address and --key"
            raise EigenwatchError(f"no answer from the coordinator at {address}: {hint}")
        return False

"""`eigenwatch map --out`: train, map every tile, and write the result."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from eigenwatch.maps.assessment.estimates import assess, reference_codes, write_report
from eigenwatch.maps.assessment.points import read_points
from eigenwatch.maps.background import Track, in_thread
from eigenwatch.maps.classifiers.change import CHANGED
from eigenwatch.maps.classifiers.training import Folds
from eigenwatch.maps.events import StageProgress
from eigenwatch.maps.inputs import MapInputs
from eigenwatch.maps.labels.classes import CHANGE_CLASSES, Labels, as_kinds_of_change
from eigenwatch.maps.labels.examples import read_labels
from eigenwatch.maps.labels.sampling import Sampler, sample_label_raster
from eigenwatch.maps.options import MapOptions
from eigenwatch.maps.output.export import export
from eigenwatch.maps.output.job import FinishedMap, MapJob, TileStore
from eigenwatch.maps.scene.reader import tile_weights
from eigenwatch.maps.worker.pool import open_pool
from eigenwatch.protocol.events import Event, Log, OnEvent, Warned
from eigenwatch.system.errors import EigenwatchError, InputError

_FIRST_ANSWER_S = 15
_COORDINATOR_RETURN_S = 120
_SLOW_START_S = 5


async def make_map(rasters: Sequence[str], options: MapOptions, on_event: OnEvent) -> None:
    started_s = time.monotonic()
    with closing(await in_thread(lambda _: MapInputs(rasters, options))) as inputs:
        points = inputs.validation and read_points(inputs.validation, inputs.place, inputs.warn)
        labels, folds, model = Labels(CHANGE_CLASSES if inputs.change else ()), None, None
        notes: list[Event] = []
        if inputs.labels:
            labels, folds = await in_thread(partial(_read_labels, inputs), on_event)
            model = await asyncio.to_thread(inputs.trainer.learn, labels.classes, folds)
            if not inputs.change:
                notes.append(await asyncio.to_thread(inputs.trainer.test, labels.classes, folds))
        if points and labels.classes:  # a mismatch is better told before the work
            reference_codes(points, labels.classes)
        if labels.smooth > 1 and not options.smooth:
            notes.append(Log(f"Smoothing by {labels.smooth}, as the labels were saved"))
        if inputs.change and labels.threshold != 1 and not options.threshold:
            notes.append(Log(f"The threshold is {labels.threshold:g}, as the labels were saved"))
        store = Path(f"{inputs.outputs[0]}.partial")
        weigh = partial(tile_weights, options.relevance, inputs.reader, inputs.pyramid)
        weights = await in_thread(weigh, on_event)
        async with AsyncExitStack() as stack:
            tiles = stack.enter_context(closing(TileStore(store)))
            pool = open_pool(options, int((weights > 0).sum()), on_event)
            job = MapJob(inputs, await stack.enter_async_context(pool), tiles)
            job.weights = weights
            job.start(model, replace(labels, **options.settings))
            resumed = await _map_tiles(job, [*map(Warned, inputs.warnings), *notes], on_event)
            if not (finished := FinishedMap(job)).is_empty:
                write = partial(export, finished, labels.classes, inputs.outputs, {})
                written = await in_thread(write, on_event)
                seconds = round(time.monotonic() - started_s, 3)
                on_event(written.replace(tiles=job.total, resumed=resumed, seconds=seconds))
                if points:
                    mapped = finished.classes_at(points.places)
                    assessment = assess(points, mapped, written.classes, folds, labels.classes)
                    for text in assessment.warnings:
                        on_event(Warned(text))
                    on_event(write_report(inputs.outputs[0], assessment))
    if job.failed:
        raise EigenwatchError(
            f"{len(job.failed):,} of {job.total:,} tiles failed, and a second run tries only "
            f"those. The first cause: {next(iter(job.failed.values()))}"
        )
    store.unlink(missing_ok=True)


def _read_labels(inputs: MapInputs, track: Track) -> tuple[Labels, Folds]:
    file = inputs.labels
    assert file is not None
    if file.is_raster():
        labels, folds = sample_label_raster(file.path, inputs.reader, track)
    else:
        labels, folds = read_labels(file, inputs.place, inputs.warn), None
    labels = as_kinds_of_change(labels) if inputs.change else labels
    folds = folds or Sampler(inputs.reader).folds(labels, track)
    if not folds.by_code and (labels.examples or file.is_raster() or not inputs.change):
        raise InputError(
            f"no label in {file.path} lies on the scene where it has data: {file.placing_advice()}"
        )
    if folds.barren:
        counts = f"{len(folds.barren):,} of {len(labels.examples):,}"
        inputs.warn(f"{counts} labels lie outside the scene or where it has no data")
    for each in labels.classes:
        if each.code not in folds.by_code and not (inputs.change and each.code <= CHANGED):
            inputs.warn(f"the class {each.name!r} has no labelled pixel with data")
    return labels, folds


async def _map_tiles(job: MapJob, notes: list[Event], on_event: OnEvent) -> int:
    """Returns how many were done before. `notes` wait for a tile, as workers may yet refuse."""
    owner, total, address = job.owner, job.total, job.inputs.options.coordinator
    say_once = cache(lambda text: on_event(Log(text)))
    overdue_s = time.monotonic() + _SLOW_START_S

    def tell(*events: Event) -> None:
        for event in (*notes, *events, StageProgress("Mapping", total - owner.waiting, total)):
            on_event(event)
        notes.clear()

    def finished() -> bool:
        if not owner.waiting:
            return True
        if owner.refusal:
            raise InputError(owner.refusal)
        if owner.silent_s > (_COORDINATOR_RETURN_S if owner.answered else _FIRST_ANSWER_S):
            hint = "run again to resume" if owner.answered else "check its address and --key"
            raise EigenwatchError(f"no answer from the coordinator at {address}: {hint}")
        if (status := owner.job_status) and status.unfit:
            say_once(f"A worker is sitting this map out: {status.cause}")
        if status and not status.workers and time.monotonic() > overdue_s:
            say_once("Waiting for a worker")
        return False

    if resumed := total - owner.waiting:
        notes.append(Log(f"Resuming: {resumed:,} of {total:,} tiles were already done"))
    on_event(StageProgress("Mapping", resumed, total))
    if owner.waiting:
        await job.run(lambda _, event: tell(event), finished)
    tell()
    return resumed

"""What mapping costs: classifying a pixel, dispatching a tile, and a pan.

    python benchmarks/maps/costs.py

All data is generated. Costs are processor time, summed over every process involved, so that a busy
machine changes them little. It exits 1 if a target is missed.
"""

import os

from eigenwatch.maps.classifiers.gaussian import Gaussian
from eigenwatch.maps.queue.order import Order, TileOrder
from eigenwatch.maps.scene.pyramid import Box, Pyramid

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import logging
import time

import numpy as np
import psutil
import uvloop
from tile_queue import Job, queue_with_workers

from eigenwatch.maps.queue import messages as tiles
from eigenwatch.models.moments import Moments

LEAST_SPEEDUP = 4
LEAST_SAVING = 10
MOST_PAN_GROWTH = 3
WORKERS = 2


def least_s(work, rounds=7):
    times = []
    for _ in range(rounds):
        start_s = time.process_time()
        work()
        times.append(time.process_time() - start_s)
    return min(times)


def classification(bands, classes):
    """One 256 by 256 tile. QDA gets whichever of its input types and layouts is fastest."""
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

    random = np.random.default_rng(0)
    codes = random.integers(classes, size=256 * 256)
    means = random.uniform(1_000, 2_000, (classes, bands))
    rows = (means[codes] + random.normal(0, 150, (len(codes), bands))).astype(np.uint16)
    groups = [Moments.of(rows[codes == code].astype(float)) for code in range(classes)]
    model, tile = Gaussian.fit(groups, [group.count for group in groups]), rows.T.copy()
    ours_s, theirs_s = least_s(lambda: model.classify(tile)), np.inf
    for given in (rows.astype(kind, order) for kind in ("f4", "f8") for order in "CF"):
        peer = QuadraticDiscriminantAnalysis().fit(given, codes)
        theirs_s = min(theirs_s, least_s(lambda peer=peer, given=given: peer.predict(given)))
    agreement = (model.classify(tile).classes - 1 == peer.predict(given)).mean()
    print(
        f"{bands} bands, {classes} classes: {len(codes) / ours_s / 1e6:.0f} Mpixel/s, "
        f"{theirs_s / ours_s:.1f}x QDA, agreeing on {agreement:.2%}"
    )
    return theirs_s / ours_s >= LEAST_SPEEDUP


def clocks_s():
    """Processor time of this process and its children, and the time of day."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return np.array([sum(sum(each.cpu_times()[:2]) for each in family), time.perf_counter()])


async def our_dispatch_s(side):
    async with queue_with_workers(WORKERS, 0) as address:
        job, start_s = Job(address, side), clocks_s()
        job.submit()
        await job.until(lambda: len(job.done) == side**2)
        spent_s = clocks_s() - start_s
        job.close()
    return spent_s / side**2


def nothing(number):
    return None


def dask_dispatch_s(count):
    import distributed

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.FATAL}
    with (
        distributed.LocalCluster(n_workers=WORKERS, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.gather(client.map(nothing, range(-50, 0)))
        start_s = clocks_s()
        client.gather(client.map(nothing, range(count)))
        return (clocks_s() - start_s) / count


def dispatch():
    """Tasks that do nothing, from submission until their owner has every result."""
    theirs_s, ours_s = dask_dispatch_s(2_500), uvloop.run(our_dispatch_s(200))
    tiles.MAX_LEASE_TILES = 1
    singly_s = uvloop.run(our_dispatch_s(60))
    for name, cost_s in ("Dask", theirs_s), ("ours", ours_s), ("ours, one tile a lease", singly_s):
        cpu_us, wall_us = cost_s * 1e6
        saving = theirs_s[0] / cost_s[0]
        print(f"dispatch, {name}: {cpu_us:.0f} µs a task ({wall_us:.0f} elapsed), 1/{saving:.1f}")
    return theirs_s[0] / ours_s[0] >= LEAST_SAVING


def pan_s(side, view_side):
    """To re-order the queue and take the tiles of the new view."""
    pyramid, random = Pyramid.whole(side * 256, side * 256, 256), np.random.default_rng(0)
    order = TileOrder(pyramid, np.ones(pyramid.count, np.uint8), Order.VIEW)
    spent_s = 0
    for x, y in random.integers(side - view_side, size=(100, 2)).tolist():
        start_s = time.process_time()
        order.look_at(0, Box(*(256 * n for n in (x, y, x + view_side, y + view_side))))
        taken = [order.take() for _ in range(view_side**2)]
        spent_s += time.process_time() - start_s
        for tile in taken:
            order.put_back(tile)
    print(f"pan, {view_side**2} tiles in view of {side**2:,}: {spent_s * 1e4:.0f} µs")
    return spent_s


if __name__ == "__main__":
    met = [classification(*shape) for shape in ((4, 5), (6, 7), (12, 7))]
    met.append(pan_s(1024, 3) <= MOST_PAN_GROWTH * pan_s(32, 3))
    pan_s(1024, 12)
    met.append(dispatch())
    raise SystemExit(not all(met))

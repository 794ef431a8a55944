"""The scheduling paper's Figure 3: how long until the nine tiles in view are done?

    python benchmarks/maps/view.py [--tile-seconds 1.4]

16 by 16 tiles each sleep for a fixed time, on 1 or 8 worker processes. Just after the
view has filled, it pans. "Unordered" takes tiles row by row. Dask gets our order as priorities;
after the pan it either carries on, or has all unfinished tasks cancelled and submitted again.
Times are in tile times. It exits 1 if our order is more than 1.2 times the floor.
"""

import argparse
import asyncio
import logging
import time
import uuid

import numpy as np
import uvloop
from tile_queue import TILE, Job, queue_with_workers

from eigenwatch.maps.queue.messages import View
from eigenwatch.maps.queue.order import Order, TileOrder
from eigenwatch.maps.scene.pyramid import Pyramid

SIDE, WORKERS = 16, 8
FIRST, SECOND = (8, 8), (3, 12)
FLOORS, MOST_RATIO = (2, 3), 1.2
NAMES = {Order.ROWS: "unordered", Order.HILBERT: "Hilbert", Order.VIEW: "ours"}


def view_of(x, y):
    return View(0, (x - 1) * TILE, (y - 1) * TILE, (x + 2) * TILE, (y + 2) * TILE)


def nine(x, y):
    return {(y + down) * SIDE + x + right for down in (-1, 0, 1) for right in (-1, 0, 1)}


async def on_our_queue(workers, order, tile_s):
    times = []
    async with queue_with_workers(workers, tile_s) as address:
        job = Job(address, SIDE, order)
        # The serial runs are long enough without a pan.
        for focus in (FIRST, SECOND) if workers > 1 else (FIRST,):
            start_s = time.perf_counter()
            job.look_at(view_of(*focus))
            if focus == FIRST:
                job.submit()
            await job.until(lambda focus=focus: nine(*focus) <= job.done)
            times.append((time.perf_counter() - start_s) / tile_s)
            await asyncio.sleep(tile_s / 20)
        job.close()
    return times


def submit_in_our_order(client, focus, tiles, tile_s):
    weights = np.isin(np.arange(SIDE**2), list(tiles)).astype(np.uint8)
    order = TileOrder(Pyramid(SIDE * TILE, SIDE * TILE, TILE), weights, Order.VIEW)
    order.look_at(0, view_of(*focus).box)
    return {
        tile: client.submit(time.sleep, tile_s, priority=-rank, key=uuid.uuid4().hex)
        for rank, tile in enumerate(iter(order.take, None))
    }


async def on_dask(resubmit, tile_s):
    import distributed

    logging.disable()  # closing a cluster with tasks in flight is noisy
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    shape = {"n_workers": WORKERS, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    async with (
        distributed.LocalCluster(asynchronous=True, **local, **shape) as cluster,
        distributed.Client(cluster, asynchronous=True) as client,
    ):
        times, futures = [], {}
        for focus in (FIRST, SECOND):
            start_s = time.perf_counter()
            if focus == FIRST or resubmit:
                left = [t for t in range(SIDE**2) if t not in futures or not futures[t].done()]
                await client.cancel([futures[tile] for tile in left if tile in futures])
                futures |= submit_in_our_order(client, focus, left, tile_s)
            await distributed.wait([futures[tile] for tile in nine(*focus)])
            times.append((time.perf_counter() - start_s) / tile_s)
            await asyncio.sleep(tile_s / 20)
        await client.cancel(list(futures.values()))
    return times


def show(method, times):
    print(
        f"| {method} |", *(f"{each:.2f} |" for each in times), "- |" * (2 - len(times)), flush=True
    )


async def main(tile_s):
    print("| Method | View filled | After a pan |\n|---|---|---|")
    ours = await on_our_queue(WORKERS, Order.VIEW, tile_s)
    show(f"{WORKERS} workers, ours", ours)
    for resubmit, name in (False, "Dask with priorities"), (True, "Dask, cancel and submit again"):
        show(f"{WORKERS} workers, {name}", await on_dask(resubmit, tile_s))
    # These only sleep, and take minutes, so they run side by side.
    others = [(WORKERS, Order.HILBERT), (WORKERS, Order.ROWS), *((1, order) for order in Order)]
    results = await asyncio.gather(*(on_our_queue(*run, tile_s) for run in others))
    for (workers, order), times in zip(others, results, strict=True):
        show(f"{workers} worker{'s' * (workers > 1)}, {NAMES[order]}", times)
    return all(time <= MOST_RATIO * floor for time, floor in zip(ours, FLOORS, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tile-seconds", type=float, default=1.4)
    raise SystemExit(not uvloop.run(main(parser.parse_args().tile_seconds)))

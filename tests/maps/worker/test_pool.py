"""Real workers that die, jobs that are interrupted, keys, and Dask."""

import os
import random
import signal

import numpy as np
import psutil
import pytest
from maps.scenes import bands_of, read, reader_of, stripes, write
from support.processes import eventually, free_addresses

from eigenwatch.maps.queue.messages import Lease, TileRecipe
from eigenwatch.maps.worker.mapper import Mapper
from eigenwatch.protocol.transport.keys import Key

NOISY = ("map", "noisy.tif", "--labels=labels.tif", "--tile-size=32", "--smooth=3", "--json")
GATED = "--classifier=maps.plugins:Gated"
TILES = 20
DASK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
DASK |= {"n_workers": 2, "threads_per_worker": 1, "processes": False, "asynchronous": True}


async def undisturbed(daemons, cluster):
    write("noisy.tif", bands_of(stripes(), noise=900))
    same = "--classifier=maps.plugins:NearestMean", f"--coordinator={cluster}"
    assert (await daemons.run(*NOISY, *same, "--out=calm.tif")).events("map")


async def test_killing_workers_at_random_and_then_the_job_changes_no_byte(
    daemons, cluster, folder, gate
):
    await undisturbed(daemons, cluster)
    job = await daemons.start(*NOISY, GATED, "--out=map.tif", "--workers=2")
    chance, allowed = random.Random(0), 0
    for _ in range(3):
        gate.allow(more := chance.randint(1, 4))
        allowed += more
        await eventually(
            lambda n=allowed: len(job.events("tile")) == n and len(gate.waiting()) == 2
        )
        victim = psutil.Process(chance.choice(gate.waiting()))
        victim.kill()
        await eventually(lambda victim=victim: not victim.is_running())
        gate.forget(victim.pid)
    workers = psutil.Process(job.process.pid).children()
    await job.kill()
    gone = (psutil.STATUS_ZOMBIE, None)
    await eventually(lambda: all(not w.is_running() or w.status() in gone for w in workers))
    assert not (folder / "map.tif").exists()

    gate.allow(TILES)
    resumed = await daemons.run(*NOISY, GATED, "--out=map.tif", "--workers=1")
    assert (resumed.events("map")[0]["resumed"], len(resumed.events("tile"))) == (
        allowed,
        TILES - allowed,
    )
    assert (folder / "map.tif").read_bytes() == (folder / "calm.tif").read_bytes()
    assert not list(folder.glob("*.partial*"))


def test_tiles_of_other_labels_are_not_resumed(mapped):
    failing = "--function=maps.plugins:fails_in_the_corner"
    assert mapped("scene.tif", failing).code == 1
    assert mapped("scene.tif", "--labels=labels.tif").events("map")[0]["resumed"] == 0
    assert np.array_equal(read("map.tif"), stripes())


@pytest.mark.slow
async def test_a_keyed_cluster_finishes_a_map_across_a_restart(daemons, folder, gate):
    own = Key.generate("coordinator")
    host = Key.generate("host", own.public)
    own.write(folder / "own.key"), host.write(folder / "host.key")
    (folder / "allowed").mkdir()
    (folder / "allowed" / host.public).write_text("host")
    serve = "coordinator", "--columns=a", "--window=9", "--http=off", "--json"
    serve += "--key=own.key", "--allow=allowed"
    coordinator = await daemons.start(*serve, "--bind=tcp://127.0.0.1:0")
    address = (await coordinator.event("listening"))["address"]
    joins = f"--coordinator={address}", "--key=host.key", "--json"
    worker = await daemons.start("worker", *joins, "--plugin=maps.plugins:Gated")
    asks = "map", "scene.tif", "--labels=labels.tif", "--out=map.tif", "--tile-size=32", GATED
    job = await daemons.start(*asks, *joins)
    gate.allow(5)
    await eventually(lambda: len(job.events("tile")) == 5)
    await coordinator.kill()
    await daemons.start(*serve, f"--bind={address}")
    gate.allow(2 * TILES)
    assert len((await job.finish()).events("tile")) == TILES
    assert np.array_equal(read("map.tif"), stripes())
    os.kill(worker.process.pid, signal.SIGTERM)
    assert (await worker.finish()).code == 0


@pytest.mark.slow
async def test_a_map_resumes_when_the_standby_takes_over(daemons, folder, gate):
    """There is no node, so it is the map that makes the standby take over."""
    binds = free_addresses(2)
    serve = "coordinator", "--columns=a", "--window=9", "--http=off", "--node-timeout=2", "--json"
    pair = [
        await daemons.start(*serve, f"--bind={bind}", f"--peer={peer}")
        for bind, peer in (binds, binds[::-1])
    ]
    joins = f"--coordinator={','.join(binds)}", "--json"
    await daemons.start("worker", *joins, "--plugin=maps.plugins:Gated")
    asks = "map", "scene.tif", "--labels=labels.tif", "--out=map.tif", "--tile-size=32", GATED
    job = await daemons.start(*asks, *joins)
    gate.allow(5)
    await eventually(lambda: len(job.events("tile")) == 5)
    await max(pair, key=lambda one: [n["time"] for n in one.events("notice")][-1:]).kill()
    gate.allow(2 * TILES)
    assert len((await job.finish()).events("tile")) == TILES
    assert np.array_equal(read("map.tif"), stripes())
    assert all("is active" in one.events("notice")[-1]["text"] for one in pair)


def test_a_worker_opens_only_rasters_in_its_folders(folder):
    scene = reader_of("scene.tif").scene
    lease = Lease(0, 1, 1, (0,), TileRecipe(scene, 32, 1, None, "ones"))
    plugins = {"ones": lambda bands: np.ones(bands.shape[1:], int)}
    assert Mapper(plugins, [folder])(lease).results[0].failure is None
    assert "outside its --raster-folder" in Mapper(plugins, [folder / "inner"])(lease).unfit


async def test_workers_start_on_dask_and_leave_with_the_job(daemons, folder):
    from distributed import LocalCluster

    async with LocalCluster(**DASK) as dask:
        before = set(psutil.Process().children())
        asks = "scene.tif", "--labels=labels.tif", "--out=map.tif", "--json"
        job = await daemons.start("map", *asks, f"--dask={dask.scheduler_address}")

        def hosted():
            return {
                p for p in set(psutil.Process().children()) - before if p.pid != job.process.pid
            }

        await eventually(lambda: len(hosted()) == 2, "a worker on each of Dask's")
        outcome = await job.finish()
        assert outcome.events("map") and "Traceback" not in outcome.err
        assert np.array_equal(read("map.tif"), stripes())
        await eventually(lambda: not hosted() and not dask.scheduler.tasks, "Dask to be free")


@pytest.mark.slow
async def test_a_map_outlives_more_lost_hosts_than_dask_allows_a_task(daemons, folder, gate):
    from distributed import LocalCluster

    async with LocalCluster(**DASK, scheduler_kwargs={"allowed_failures": 0}) as dask:
        asks = "scene.tif", "--labels=labels.tif", "--out=map.tif", "--tile-size=32", GATED
        on_dask = f"--dask={dask.scheduler_address}", "--workers=1"
        job = await daemons.start("map", *asks, *on_dask, "--json")
        await eventually(gate.waiting, "a worker to hold a tile")
        (task,) = dask.scheduler.tasks.values()
        await dask.scheduler.remove_worker(task.processing_on.address, stimulus_id="pre-empted")
        gate.allow(2 * TILES)
        assert (await job.finish()).events("map")
        assert np.array_equal(read("map.tif"), stripes())

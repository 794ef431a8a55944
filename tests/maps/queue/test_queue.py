"""The queue, its workers and its owners as pure machines, on a network that misbehaves."""

import random
from collections import defaultdict

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from eigenwatch.maps.queue import messages as tiles
from eigenwatch.maps.queue.clients import OwnerMachine, WorkerMachine
from eigenwatch.maps.queue.messages import Result, Return, Scene, TileRecipe, View
from eigenwatch.maps.queue.order import Order
from eigenwatch.maps.queue.queue import MAX_FAILURES, MAX_LOSSES, QueueHost

RECIPE = TileRecipe(Scene("scene", 256, 256, (), ""), 16, 1, None, plugin="first")
TILES = 256


def nine_about(x, y):
    view = View(0, 16 * x - 16, 16 * y - 16, 16 * x + 32, 16 * y + 32)
    return view, {16 * (y + down) + x + right for down in (-1, 0, 1) for right in (-1, 0, 1)}


class World:
    """A tile's result is the name of the recipe that made it."""

    def __init__(self, workers, seed=0):
        self.random = random.Random(seed)
        self.now_s, self.loss, self.tile_s = 0.0, 0.0, 1.0
        self.machines = {b"queue": QueueHost()}
        self.results = defaultdict(list)
        self.late = []
        for _ in range(workers):
            self.add_worker()

    def add_worker(self):
        name = self.random.getrandbits(60)
        self.machines[b"worker %d" % name] = WorkerMachine(name, ["queue"])

    def add_owner(self, view=None):
        name = self.random.getrandbits(60)
        owner = self.machines[b"owner %d" % name] = OwnerMachine(name, ["queue"], Order.VIEW)
        owner.look_at(view)
        owner.submit(RECIPE, np.ones(TILES, np.uint8))
        return owner

    def workers(self):
        return {name: m for name, m in self.machines.items() if isinstance(m, WorkerMachine)}

    def talk(self, seconds=0.0):
        """Let time pass, and frames flow until there are no more."""
        self.now_s += seconds
        frames, self.late = self.late, []
        while True:
            for sender, route, data in frames:
                target = self.machines.get(b"queue" if route == "queue" else route)
                if self.random.random() < self.loss:
                    self.late.append((sender, route, data))
                if target and self.random.random() >= self.loss:
                    target.receive("queue" if sender == b"queue" else sender, data, self.now_s)
            frames = []
            for name, machine in self.machines.items():
                effects = machine.advance(self.now_s)
                frames += [(name, *send) for send in effects.sends]
                for event in effects.events:
                    self.results[machine] += getattr(event, "results", [])
            if not frames:
                return

    def work(self, failure=lambda name, tile: None):
        """Every worker finishes what it holds."""
        for name, worker in self.workers().items():
            if lease := worker.lease:
                made = lease.recipe.plugin.encode()
                started = lease.tiles[: self.random.randint(1, len(lease.tiles))]
                results = [Result(t, self.tile_s, made, failure(name, t)) for t in started]
                worker.finish(Return(lease.job, lease.edition, tuple(results)))
        self.talk()

    def finish(self, owner, **how):
        for _ in range(5_000):
            if not owner.waiting:
                return self.results[owner]
            self.talk(0.5)
            self.work(**how)
        raise AssertionError("the job stalled")

    def done(self, owner):
        return {result.tile for result in self.results[owner]}


def test_the_view_takes_two_tile_times_and_three_after_a_pan():
    world, (view, seen), (next_view, next_seen) = World(8), nine_about(3, 12), nine_about(13, 2)
    owner = world.add_owner(view)
    world.talk()
    world.work(), world.work()
    assert seen <= world.done(owner)
    owner.look_at(next_view)
    world.talk()
    world.work(), world.work(), world.work()
    assert next_seen <= world.done(owner)
    assert sorted(result.tile for result in world.finish(owner)) == list(range(TILES))


def test_results_of_an_outdated_model_are_discarded_and_the_view_goes_first_again():
    world, (view, seen) = World(1), nine_about(3, 12)
    owner = world.add_owner(view)
    world.talk()
    for _ in range(20):
        world.work()
    world.results.clear()
    owner.submit(RECIPE.replace(plugin="second"), np.ones(TILES, np.uint8))
    results = world.finish(owner)
    assert {result.layers for result in results} == {b"second"}
    assert ({result.tile for result in results[:9]}, len(results)) == (seen, TILES)


def test_a_new_scene_joins_the_queue_with_its_view_first_and_then_takes_turns():
    world, (view, seen) = World(1), nine_about(3, 12)
    early = world.add_owner()
    world.talk()
    late = world.add_owner(view)
    world.talk()
    for _ in range(10):
        world.work()
    assert (len(world.done(early)), world.done(late)) == (1, seen)
    for _ in range(20):
        world.work()
    assert (len(world.done(early)), len(world.done(late))) == (11, 19)


def test_a_tile_that_keeps_failing_is_tried_on_other_workers_and_then_reported():
    world, tried_by = World(3), []
    owner = world.add_owner()
    results = world.finish(
        owner, failure=lambda w, t: tried_by.append(w) or "no" if t == 7 else None
    )
    assert [(r.tile, r.failure) for r in results if r.failure] == [(7, "no")]
    assert len(tried_by) == len(set(tried_by)) == MAX_FAILURES


def test_a_worker_that_fails_every_tile_spoils_none():
    world = World(2)
    broken = next(iter(world.workers()))
    results = world.finish(world.add_owner(), failure=lambda w, t: "no" if w == broken else None)
    assert [result.failure for result in results] == [None] * TILES


def test_a_tile_that_kills_its_workers_is_reported_alone():
    world, deaths = World(2), 0
    world.tile_s = 1e-5  # so that it first travels in company
    owner = world.add_owner()
    while owner.waiting:
        world.talk(0.5)
        for name, worker in world.workers().items():
            if worker.lease and 7 in worker.lease.tiles:
                del world.machines[name]
                world.add_worker()
                deaths += 1
        world.work()
    assert ([r.tile for r in world.results[owner] if r.failure], deaths) == ([7], MAX_LOSSES)


def test_a_lost_delivery_costs_only_its_own_tiles_and_those_in_hand():
    world, made = World(2), []
    owner = world.add_owner()
    world.talk()
    machines = world.machines
    world.machines = {name: m for name, m in machines.items() if m is not owner}
    world.work()
    world.machines = machines
    results = world.finish(owner, failure=lambda worker, tile: made.append(tile))
    assert sorted(result.tile for result in results) == list(range(TILES))
    assert len(made) <= TILES + 2


def test_an_owner_that_goes_silent_holds_its_job_back_and_is_then_forgotten(monkeypatch):
    world = World(1)
    owner = world.add_owner()
    world.talk()
    (worker,) = world.workers().values()
    world.machines = {name: m for name, m in world.machines.items() if m is not owner}
    leases = 0
    while worker.lease:
        world.work()
        leases += 1
    assert leases < TILES / 2
    monkeypatch.setattr(tiles, "MAX_JOBS", 1)
    other = world.add_owner()
    world.talk()
    assert other.queue_is_full
    assert len(world.finish(other)) == TILES


@settings(max_examples=20)
@given(st.integers(0, 1 << 32))
def test_every_tile_arrives_once_through_loss_deaths_restarts_pans_and_new_models(seed):
    world, wanted = World(4, seed), b"first"
    chance, owner = world.random, world.add_owner()
    world.loss, world.tile_s = 0.15, chance.choice([1e-4, 1.0])
    for step in range(60):
        world.talk(chance.random())
        world.work()
        match chance.randrange(30):
            case 0 | 1:
                del world.machines[chance.choice(list(world.workers()))]
                world.add_worker()
            case 2:
                world.machines[b"queue"] = QueueHost()
            case 3:
                wanted = b"model %d" % step
                world.results.clear()
                owner.submit(RECIPE.replace(plugin=wanted.decode()), np.ones(TILES, np.uint8))
            case 4 | 5 | 6:
                owner.look_at(nine_about(chance.randint(1, 14), chance.randint(1, 14))[0])
    world.loss = 0
    outcome = sorted((r.tile, r.layers, r.failure) for r in world.finish(owner))
    assert outcome == [(tile, wanted, None) for tile in range(TILES)]

"""A service's workers come and go, and only a service with none left is missed."""

import numpy as np
import pytest
from support.on_call import OnCall

LONG_S = 200


class Service(OnCall):
    def __init__(self, workers=2, **options):
        super().__init__(nodes=1, timeout_s=10, **options)
        self.feed_all(lambda _: self.random.normal(size=(300, 3)))
        for number in range(workers):
            self.start(f"web/{number}")

    def start(self, name, worker=True):
        self.start_node(name, worker)
        self.wait(1)
        self.push(name, self.random.normal(size=(300, 3)))
        self.wait(1)

    def stop(self, *names, closed=False):
        for name in names:
            self.stop_node(name, cleanly=closed)

    def paged(self):
        self.wait(LONG_S)
        return [event.text for event in self.told() if event.change == "opened"]


@pytest.mark.parametrize("workers", [1, 2])
def test_workers_that_are_replaced_page_nobody(workers):
    service = Service(workers)
    for number in range(4):
        service.stop(f"web/{number}")
        service.wait(20)
        service.start(f"web/{number + workers}")
    assert not service.paged() and service.coordinator.state == "ok"
    assert service.coordinator.membership.members.keys() == service.nodes.keys()
    assert not service.store.stopped()


@pytest.mark.parametrize("restart", [False, True])
def test_a_service_with_no_worker_left_pages_once_until_one_comes(restart):
    service = Service(3)
    service.stop("web/0", "web/1", "web/2")
    if restart:
        service.restart()
    assert service.paged() == ["web has no worker left; the promise covers the other nodes"]
    service.restart()
    service.start("web/3")
    assert len(service.paged()) == 1 and not service.firing()
    assert service.told()[-1].note == "web is back"


@pytest.mark.parametrize("pause_s", [0, 15])
def test_one_workers_closing_excuses_those_that_go_with_it(pause_s):
    service = Service(3)
    service.stop("web/0")
    service.wait(pause_s)
    service.stop("web/1", closed=True)
    service.wait(pause_s)
    service.stop("web/2")
    assert not service.paged() and list(service.coordinator.membership.members) == ["n0"]


@pytest.mark.parametrize("replaced", [False, True])
def test_a_worker_that_closed_earlier_excuses_no_later_death(replaced):
    service = Service()
    service.stop("web/0", closed=True)
    service.start("web/2") if replaced else service.wait(60)
    service.stop(*(name for name in list(service.nodes) if "/" in name))
    assert len(service.paged()) == 1


def test_a_node_that_is_only_named_like_a_worker_is_missed():
    service = Service(0)
    for name in ("rack/1", "rack/2"):
        service.start(name, worker=False)
    service.stop("rack/1")
    service.restart()
    assert service.paged() == ["rack/1 is missing; the promise covers the other nodes"]


def test_idle_workers_are_a_fault_only_if_all_are_and_then_one():
    service = Service(3)

    def starve(name, fault="has had no rows for 5m"):
        service.nodes[name].supply.fault = fault
        service.push(name, np.zeros((1, 3)))

    starve("web/0"), starve("web/2")
    assert not service.paged() and service.coordinator.state == "ok"
    starve("web/1")
    assert service.paged() == ["web/0 has had no rows for 5m"]
    assert service.coordinator.state == "degraded"
    starve("web/2", "")
    assert len(service.paged()) == 1 and not service.firing()

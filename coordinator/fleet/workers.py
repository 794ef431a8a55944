"""A service's workers come and go unlisted. Only a service with none left is missing."""

from typing import TYPE_CHECKING

from eigenwatch.coordinator.fleet.member import Presence, known

if TYPE_CHECKING:
    from eigenwatch.coordinator.fleet.membership import Membership


class Workers:
    """Those of one service, as they are now."""

    def __init__(self, fleet: "Membership", service: str) -> None:
        self._fleet, self._service = fleet, service
        self._workers = known({n: m for n, m in fleet.members.items() if m.service == service})

    def close(self, until_tick: int) -> None:
        """One has left, or the process that forked them has."""
        for name, worker in self._workers.items():
            worker.closing_until = until_tick
            if worker.lost:
                self._fleet.forget(name)

    def welcome(self) -> None:
        """The service is not closing after all, and nor has it died."""
        for name, worker in self._workers.items():
            worker.closing_until = 0
            if worker.lost or name == self._service:
                self._fleet.forget(name)

    def lose(self, name: str, tick: int) -> bool:
        """Whether the service is now missing: its last worker has had time to be replaced."""
        worker, others = self._workers[name], self._workers.keys() - {name}
        last = not (others or self._service in self._fleet.members or tick < worker.closing_until)
        worker.lost = last and worker.ticks_left > 0
        if not worker.lost:
            self._fleet.forget(name)
        return last and not worker.lost

    def pool_faults(self) -> None:
        """A server may leave some workers idle. If all are starved, the first speaks for them."""
        present = [m for m in self._workers.values() if m.presence is Presence.PRESENT]
        for worker in present:
            worker.intakes = self._fleet.intakes_of(worker)
        for watch in (watch.name for watch in self._fleet.settings.watches):
            serving = [worker.intakes for worker in present if watch in worker.intakes]
            starved = all(intakes[watch].fault for intakes in serving)
            for intakes in (intakes for intakes in serving[starved:] if intakes[watch].fault):
                idle = intakes[watch].idle or not intakes[watch].ready
                intakes[watch] = intakes[watch].replace(
                    fault=None, flowing=True, ready=True, idle=idle
                )

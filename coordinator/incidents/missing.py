"""The incidents of nodes that have gone silent."""

from eigenwatch.coordinator.fleet.membership import Presence
from eigenwatch.coordinator.incidents.lifecycle import Incidents, OpenIncident
from eigenwatch.protocol.conditions.ranking import equal_shares


class MissingNodes:
    """Each has an incident of its own, since each returns or is forgotten by itself."""

    def __init__(self, incidents: Incidents) -> None:
        self._incidents = incidents
        self._open: dict[str, OpenIncident] = {}

    def resume(self, incident: OpenIncident) -> None:
        self._open[incident.state.nodes[0].name] = incident

    def advance(self) -> None:
        attendance = self._incidents.attendance
        members, missing = (
            attendance.membership.members,
            attendance.membership.named(Presence.MISSING),
        )
        for name in sorted(self._open.keys() - missing):
            note = f"{name} is back" if name in members else f"{name} is no longer in the fleet"
            self._incidents.close(self._open.pop(name), note)
        for name in missing:
            if name not in self._open:
                self._open[name] = self._incidents.begin("", "missing")
                # Only the loss that tips the balance is urgent, so that a dead rack pages once.
                count = len(self._open)
                urgent = 2 * count > len(members) >= 2 * (count - 1)
                self._open[name].revise(
                    text=f"{name} is missing; the promise covers the other nodes",
                    nodes=equal_shares([name]),
                    priority="high" if urgent else "low",
                )

"""Which key may join under which name."""

from collections.abc import Mapping

from eigenwatch.coordinator.fleet.member import Member
from eigenwatch.protocol.tree import Join


class AllowList:
    def __init__(self, names_by_key: Mapping[str, str], agentless_key: str | None = None) -> None:
        """The agentless key serves for any name that has no key of its own."""
        self.names_by_key, self._hosts = names_by_key, set(names_by_key.values())
        self._agentless_key = agentless_key

    def host_of(self, name: str) -> str:
        """Whose key a name needs: its own, a shared one for HOST/*, or for HOST/PID its host's."""
        host, _, process = name.rpartition("/")
        if not host or name in self._hosts:
            return name
        if f"{host}/*" in self._hosts:
            return f"{host}/*"
        return host if process.isdecimal() else name

    def refusal(self, key: str, join: Join) -> str | None:
        host = self.host_of(join.name)
        if key == self._agentless_key:
            return f"the name {host!r} has a key of its own" if host in self._hosts else None
        if (owner := self.names_by_key.get(key)) != host or join.profile.agentless:
            return f"its key belongs to {owner!r}, not {join.name!r}"
        return None

    def keeps(self, name: str, member: Member) -> bool:
        if (host := self.host_of(name)) not in self._hosts:
            return member.profile.agentless
        return not member.key or self.names_by_key.get(member.key) == host

"""Reading a coordinator's store as its routes and a restart do."""

from eigenwatch.coordinator.machine import Fleet
from eigenwatch.coordinator.store.journal import resumption_of
from eigenwatch.protocol.tree import Settings


def page_of(store, light=False, **query):
    return [one.light() if light else one.whole() for one in store.stored(light=light, **query)]


def resumed(store, watches):
    return resumption_of(store, Fleet(Settings(tuple(watches), 1, 1)))

"""The route by which the page gets a chart from a host."""

import itertools
import secrets
from collections.abc import Callable

import msgspec
from aiohttp import web

from eigenwatch.coordinator.machine import CoordinatorMachine
from eigenwatch.coordinator.web.questions import ask
from eigenwatch.protocol.events import to_json
from eigenwatch.watches.host.conditions import evidence_of
from eigenwatch.watches.host.messages import ChartWanted, SharedChart


def chart_route(machine: CoordinatorMachine, wake: Callable[[], None]) -> web.RouteDef:
    serials = itertools.count(secrets.randbits(40))

    async def get_chart(request: web.Request) -> web.Response:
        query = request.query
        fields = {**query, "key": next(serials), "columns": query.getall("column", [])}
        name = fields.pop("host", None)
        fields.pop("column", None)
        try:
            wanted = msgspec.convert(fields, ChartWanted, strict=False)
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from None
        if not isinstance(name, str) or name not in machine.membership.members:
            raise web.HTTPNotFound(text=f"{name} is not in the fleet\n")
        if wanted.watch not in machine.monitors:
            raise web.HTTPNotFound(text=f"{wanted.watch} is not watched\n")
        chart = await ask(machine, wake, name, wanted, SharedChart)
        evidence = chart.trace and to_json(evidence_of(chart.trace, wanted.watch, name, 0))
        return web.json_response(evidence, headers={"Cache-Control": "no-store"})

    return web.get("/dashboard/chart", get_chart)

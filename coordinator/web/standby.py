"""What a standby serves: that it is one, and that it is working."""

import html
from http import HTTPStatus

from aiohttp import web

_STATUS = {"role": "standby", "state": "standby", "model": None}
_EMPTY = "missing", "stopped", "nodes", "watches", "incidents", "mutes"
_METRICS = """\
# HELP eigenwatch_active 1 on the coordinator that has the fleet, and 0 on a standby.
# TYPE eigenwatch_active gauge
eigenwatch_active 0
"""
_PAGE = """<!doctype html>
<meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="refresh" content="5"><meta name="color-scheme" content="light dark">
<title>Standby · Eigenwatch</title>
<body style="font: 1rem system-ui; max-width: 36rem; margin: 20vh auto; padding: 1rem">
<h1>This coordinator is a standby</h1><p>{}</p><p>This page changes if it takes over.</p>
"""


def standby_routes(peer: str) -> list[web.RouteDef]:
    advice = f"The fleet is with the other coordinator, whose nodes join at {peer}: ask that one."

    async def get_status(request: web.Request) -> web.Response:
        return web.json_response(_STATUS | {"peer": peer} | {name: [] for name in _EMPTY})

    async def get_metrics(request: web.Request) -> web.Response:
        return web.Response(text=_METRICS)

    async def get_page(request: web.Request) -> web.Response:
        return web.Response(text=_PAGE.format(html.escape(advice)), content_type="text/html")

    async def refuse(request: web.Request) -> web.Response:
        return web.Response(
            status=HTTPStatus.MISDIRECTED_REQUEST, text=f"it is a standby. {advice}\n"
        )

    known = {"/": get_page, "/api/status": get_status, "/metrics": get_metrics}
    return [*(web.get(*route) for route in known.items()), web.route("*", "/{any:.*}", refuse)]

"""The hidden command that `coordinator --prometheus` starts. Its orders come by standard input."""

import sys
import time

import msgspec

from eigenwatch.agentless.feeding import Feeding
from eigenwatch.agentless.orders import Orders, Report
from eigenwatch.cli.options.agentless import SINCE, AgentlessOptions
from eigenwatch.cli.options.common import DaemonOptions
from eigenwatch.cli.options.functions import FunctionOptions
from eigenwatch.cli.serving import serve


def agentless_nodes(*, own: FunctionOptions, daemon: DaemonOptions) -> None:
    own.load()
    orders = msgspec.json.decode(sys.stdin.buffer.readline(), type=Orders)
    options = msgspec.json.decode(
        orders.query.options, type=AgentlessOptions, dec_hook=lambda kind, text: kind(text)
    )

    def report(one: Report) -> None:
        sys.stdout.buffer.write(msgspec.json.encode(one) + b"\n")
        sys.stdout.flush()

    async def run() -> None:
        history_s = (now_s := time.time()) - options.start_s(now_s, SINCE)
        await Feeding(orders, options.server(options.by), history_s, report).run()

    serve(run(), daemon.tethered)

"""The hidden command that `eigenwatch run` starts: a node that reads in step with the others."""

from eigenwatch.cli.commands.node import NodeOptions
from eigenwatch.cli.options.common import DaemonOptions
from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.cli.serving import serve
from eigenwatch.node.daemon import joined
from eigenwatch.replay.inputs import stored_tables
from eigenwatch.replay.pacing.lookahead import LookaheadNode


def paced_node(options: NodeOptions, daemon: DaemonOptions) -> None:
    config, show = options.config(), daemon_output(daemon.as_json)
    tables = stored_tables(config.source)

    async def run() -> None:
        async with joined(config, show, lambda machine: LookaheadNode(machine, tables)) as node:
            await node.driver.run(node.turned)

    serve(run(), daemon.tethered)

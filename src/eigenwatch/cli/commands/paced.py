"""The hidden command that `eigenwatch run` starts: a node that reads in step with the others."""

from eigenwatch.cli.options.common import DaemonOptions, FunctionOptions
from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.cli.serving import serve
from eigenwatch.node.daemon import NodeConfig, joined
from eigenwatch.replay.inputs import stored_tables
from eigenwatch.replay.pacing.node import PacedNode
from eigenwatch.system.options import option


def paced_node(
    own: FunctionOptions,
    daemon: DaemonOptions,
    coordinator: str = option("ADDRESS", "Where the replay's coordinator is.", ""),
    name: str = option("NAME", "The node's.", ""),
    source: str = option("FILE", "Its rows, as the replay has stored them.", ""),
) -> None:
    own.load()
    config, show = NodeConfig(coordinator, name), daemon_output(daemon.as_json)
    tables = stored_tables(source)

    async def run() -> None:
        async with joined(config, show, lambda machine: PacedNode(machine, tables)) as node:
            await node.driver.run(node.turned)

    serve(run(), daemon.tethered)

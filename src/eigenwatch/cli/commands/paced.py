"""The hidden command that `eigenwatch run` starts: a node that reads in step with the others."""

from eigenwatch.cli.commands.node import NodeOptions
from eigenwatch.cli.options.common import DaemonOptions
from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.cli.serving import serve
from eigenwatch.replay.pacing.daemon import run_paced_node


def paced_node(options: NodeOptions, daemon: DaemonOptions) -> None:
    serve(run_paced_node(options.config(), daemon_output(daemon.as_json)), daemon.tethered)

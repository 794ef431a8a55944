"""The hidden commands that `eigenwatch run` starts: daemons that move in step, and keep nothing."""

from eigenwatch.cli.commands.coordinator import CoordinatorOptions
from eigenwatch.cli.commands.node import NodeOptions
from eigenwatch.cli.options.common import DaemonOptions
from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.cli.serving import serve
from eigenwatch.replay.pacing.daemon import run_paced, run_paced_node


def paced_coordinator(options: CoordinatorOptions, daemon: DaemonOptions, step: int = 1) -> None:
    show = daemon_output(daemon.as_json)
    serve(run_paced(options.fleet(paced=True), options.bind, step, show), daemon.tethered)


def paced_node(options: NodeOptions, daemon: DaemonOptions) -> None:
    serve(run_paced_node(options.config(), daemon_output(daemon.as_json)), daemon.tethered)

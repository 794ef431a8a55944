"""`coordinator --prometheus`: its options, and the hidden command that it starts."""

import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from eigenwatch.cli.options.common import DaemonOptions, FunctionOptions
from eigenwatch.cli.options.prometheus import ServerOptions
from eigenwatch.cli.serving import serve
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.tree import check_tag_name
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import flag_of, option, split_names

if TYPE_CHECKING:
    from eigenwatch.coordinator.configuration import Feeder

SINCE = "14d"


class AgentlessOptions(ServerOptions):
    heading = ServerOptions.heading
    by: str = option("LABEL", "A node for each value of this label.", "instance")
    group_by: str | None = option("LABEL", "Their groups, each with its own copy of every watch.")
    copy_labels: str | None = option("A,B", "Put these labels of theirs on their alerts.")

    def feeder(self, watches: Sequence[Watch], functions: Sequence[str]) -> "Feeder | None":
        if not self.prometheus:
            for name in (n for n in ("group_by", "copy_labels", "query") if getattr(self, n)):
                raise InputError(f"{flag_of(name)} needs --prometheus URL")
            return None
        from eigenwatch.agentless.orders import Query
        from eigenwatch.agentless.supervisor import Supervisor

        if not watches:
            raise InputError("say what to watch at that server: --preset node, or --columns")
        if any(watch.text_fields for watch in watches):
            raise InputError("metrics are numbers, so they cannot feed a watch on text")
        if not self.group_by and any(watch.group for watch in watches):
            raise InputError("a watch names a group, so say which label holds it: --group-by")
        if self.start_s(now_s := time.time(), SINCE) > now_s:
            raise InputError("--since must lie in the past")
        for name in (copied := tuple(dict.fromkeys(split_names(self.copy_labels)))):
            check_tag_name(name)
        fields = tuple(dict.fromkeys(field for watch in watches for field in watch.labels))
        own = msgspec.json.encode(self, enc_hook=str)
        return Supervisor(
            Query(own, self.group_by, copied, fields),
            [(w.name, w.group, w.labels, w.window, w.span_s, w.transforms) for w in watches],
            ["agentless-nodes", *(f"--function={path}" for path in functions)],
            self.server(self.by),
        )


def agentless_nodes(*, own: FunctionOptions, daemon: DaemonOptions) -> None:
    """Its orders come by standard input."""
    from eigenwatch.agentless.feeding import Feeding
    from eigenwatch.agentless.orders import ChildReport, Orders

    own.load()
    orders = msgspec.json.decode(sys.stdin.buffer.readline(), type=Orders)
    options = msgspec.json.decode(
        orders.query.options, type=AgentlessOptions, dec_hook=lambda kind, text: kind(text)
    )

    def report(one: ChildReport) -> None:
        sys.stdout.buffer.write(msgspec.json.encode(one) + b"\n")
        sys.stdout.flush()

    async def run() -> None:
        history_s = (now_s := time.time()) - options.start_s(now_s, SINCE)
        await Feeding(orders, options.server(options.by), history_s, report).run()

    serve(run(), daemon.tethered)

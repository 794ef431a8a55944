"""`eigenwatch demo`."""

import sys

from eigenwatch.cli.options.common import DEFAULT_HTTP, Json, Token
from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.cli.serving import serve
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import option, switch

_UNATTENDED_S = 20


def demo(
    seconds: float | None = option(
        "N", f"How long. Default: on a terminal until Ctrl-C, else {_UNATTENDED_S}."
    ),
    bind: str = option("ADDRESS", "Where the nodes join.", "tcp://127.0.0.1:0"),
    http: str | None = option("HOST:PORT", f"Default: {DEFAULT_HTTP}, or a free port if taken."),
    token: Token = None,
    insecure: bool = switch("Listen beyond loopback with no key or token."),
    as_json: Json = False,
) -> None:
    """Run a small fleet and its dashboard on generated data.

        eigenwatch demo --seconds 60

    Six telescopes measure galaxies that lie near a plane, and then the plane turns.
    """
    from eigenwatch.cli.commands.demo.cluster import run_demo
    from eigenwatch.coordinator.web.server import HttpConfig

    if seconds is not None and not 1 <= seconds <= 86_400:
        raise InputError(f"the demo takes 1 to 86,400 seconds, not {seconds:g}")
    if seconds is None and not (sys.stdin.isatty() and sys.stdout.isatty()):
        seconds = _UNATTENDED_S

    def narrate(text: str) -> None:
        print(text, file=sys.stderr if as_json else sys.stdout, flush=True)

    served = HttpConfig(http or DEFAULT_HTTP, token, insecure, any_port=http is None)
    serve(run_demo(seconds, bind, served, daemon_output(as_json), narrate), tethered=False)

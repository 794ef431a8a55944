"""`eigenwatch pin`."""

from eigenwatch.cli.options.common import HttpOptions
from eigenwatch.cli.output.wording import words
from eigenwatch.protocol.events import from_json


def pin(server: HttpOptions) -> None:
    """Make the present model a running coordinator's baseline, and retake --baseline current."""
    for event in server.client().call("POST", "/api/baseline"):
        print(*words(from_json(event)))


COMMANDS = (pin,)

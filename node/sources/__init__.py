"""Sources: files, standard input, a socket, the host and exporters, as tables of wanted fields.

Each is imported when used: pyarrow adds 22 MB, which a node that parses nothing should not pay.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from eigenwatch.protocol.events import Log, OnEvent, SourceOpened
from eigenwatch.protocol.transport.keys import Security
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat
from eigenwatch.tables.source import Source


@dataclass(frozen=True, slots=True)
class Scraping:
    metrics: Sequence[str] = ()
    """Columns, each as NAME=SELECTOR."""
    timeout_s: float = 10.0
    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None


@dataclass(frozen=True, slots=True)
class SourceOptions:
    follow: bool = False
    interval_s: float = 1.0
    """Between samples of the host or of an exporter."""
    allow: Path | None = None
    """The folder of the keys that may push to a socket."""
    scraping: Scraping = Scraping()


def open_source(
    name: str,
    table_format: TableFormat,
    options: SourceOptions,
    security: Security,
    on_event: OnEvent,
) -> Source:
    """The source that `--source` names. `on_event` is also called from the thread that reads."""
    if options.follow and (name == "host" or "://" in name):
        raise InputError("--follow takes a file, not the host or an address")
    if name == "host":
        from eigenwatch.node.sources.host import HostSource

        return HostSource(options.interval_s)
    if name.lower().startswith(("http://", "https://")):
        from eigenwatch.node.sources.prometheus.scrape import ExporterSource

        return ExporterSource(
            name, options.scraping, options.interval_s, lambda text: on_event(Log(text))
        )
    if "://" in name:
        if not name.startswith("tcp://") or "@" in name:  # not quoted: it may hold a password
            raise InputError(
                "--source is not an address like http://HOST:PORT/PATH or tcp://HOST:PORT"
            )
        from eigenwatch.node.sources.socket import SocketSource

        source = SocketSource(name, table_format, security, options.allow)
        text = f"Reading rows on {source.address}"
        on_event(SourceOpened(source.address, text))
        return source
    if options.follow:
        from eigenwatch.node.sources.followed import FollowedFile

        return FollowedFile(name, table_format, lambda text: on_event(Log(text)))
    if name != "-" and not os.path.exists(name):  # a node that joined first would be missed
        if re.match(r"[^/@]*:[^/]*@", name):
            raise InputError("an address with USER:PASSWORD@ begins with http:// or https://")
        raise InputError(f"there is no file {name}; --follow waits for one")
    from eigenwatch.tables.reader import FileSource

    file = FileSource(name, table_format)
    # A file is read once. A pipe ends because the program that wrote to it has gone.
    if name == "-" or not (os.path.isfile(name) or os.path.isdir(name)):
        file.fault_at_end = "has lost its " + ("standard input" if name == "-" else f"pipe {name}")
    return file

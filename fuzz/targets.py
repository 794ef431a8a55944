"""A function for each parser, which takes any bytes and raises if the parser misbehaves.

A parser may refuse its input, in one line. For tables and times, the first byte picks options.
"""

import contextlib
import copy
import importlib
import io
import json
import pkgutil
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pyarrow as pa

from eigenwatch.plane.catalogue import Catalogue
from eigenwatch.plane.predicate import Predicate
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.tree import Place, Settings
from eigenwatch.protocol.wire.codec import WIRE_VERSION, FrameHeader, decode_frame, encode_frame
from eigenwatch.protocol.wire.forms import encode_record, from_stored
from eigenwatch.protocol.wire.positional import by_name
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat, read_tables
from eigenwatch.tables.cells.times import Times
from eigenwatch.tables.faults import Faults
from eigenwatch.tables.format import Pivot
from eigenwatch.tables.reader import TableReader, read_whole
from eigenwatch.tables.source import Request

for package in ("protocol", "watches", "maps.queue", "replay.pacing"):
    path = importlib.import_module(name := f"eigenwatch.{package}").__path__
    for module in pkgutil.walk_packages(path, f"{name}."):
        importlib.import_module(module.name)  # a record is known once its module is imported

FORMATS = [
    TableFormat(),
    TableFormat(decimal=","),
    TableFormat(time=("t",)),
    TableFormat(units={"a": "ms"}),
    TableFormat(time=("t",), pivot=Pivot("k", "v", ("t",))),
    TableFormat(header=False),
    TableFormat(encoding="utf-16"),
    TableFormat(pivot=Pivot("k", "v", ("t",))),
]
TIME_FORMATS = [None, None, None, "s", "ns", "spreadsheet", "%d/%m/%Y %H:%M", "%y%j %H%M %z"]
ZONES = [None, *map(ZoneInfo, ("Europe/Berlin", "Australia/Lord_Howe", "America/Sao_Paulo"))]
ODD_VALUES = [
    *(None, True, 0, 1, 2, -1, (1 << 63) - 1, 0.0, 0.5, 1e-320, 1e308, -1e308, np.nan),
    *("", "a", "\n", "vector", "tcp://[:1", b"", b"\0", bytes(8), b"\xff" * 8, {}),
    *([], [[]], [0], [0.0, 0.0], [""], ["a", "a"], ["escrow"], ["lean"], ["peer"], ["cluster"]),
]
GALAXIES = pa.table(
    {
        "t": ["-5", "0", "1e300", None],
        "class": ["E", "S0 ", "", None],
        "g-r": pa.array([0.1, 0.7, np.nan, None], pa.float32()),
        "objID": 1237648675603808635 + np.arange(4),
        "ok": [True, False, True, None],
        "v[0]": pa.array([[1], None, [], [2]]),
    }
)


@contextlib.contextmanager
def may_refuse():
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            yield
    except InputError as error:
        assert len(str(error).splitlines()) == 1, "a refusal takes one line"


def frames(data):
    """What is read can be written, and is then read the same."""
    try:
        header, messages = decode_frame(data)
    except ProtocolError:
        return
    bodies = [encode_record(message) for message in messages]
    header_again, again = decode_frame(encode_frame(header, bodies))
    assert (header_again, [encode_record(message) for message in again]) == (header, bodies)


def fields(data):
    """Frames that are good msgpack, with odd values in their fields.

    msgspec parses in C, where atheris sees no coverage, so few changes of bytes get this far.
    """
    choices = iter(data)
    frame = msgspec.msgpack.decode(_FRAMES[next(choices, 0) % len(_FRAMES)])
    for choice in choices:
        within = frame[-1] if isinstance(frame[-1], list) else frame
        while within:
            at = next(choices, 0) % len(within)
            if not isinstance(within[at], list) or not within[at] or next(choices, 0) < 32:
                within[at] = copy.deepcopy(ODD_VALUES[choice % len(ODD_VALUES)])
                break
            within = within[at]
    frames(msgspec.msgpack.encode(frame))


def tables(data):
    """As a replay, a live node, a socket or a catalogue reads it."""
    options, content = data[0] if data else 0, data[1:]
    table_format = replace(FORMATS[options & 7], units_found={})
    fields = ["a", "b.c"][: 1 + (options >> 3 & 1)] if table_format.header else ["1", "2"]
    others = [((), ()), (["h"], ()), ((), ["h"]), (["h"], ())][options >> 4 & 3]
    use = ("replay", "live", "socket", "catalogue")[options >> 6]
    with tempfile.NamedTemporaryFile() as file, may_refuse():
        file.write(content)
        file.flush()
        if use == "catalogue":
            read_whole(file.name, fields, table_format)[0].validate(full=True)
            return
        on_bad_line = None if use == "replay" else lambda complaint: None
        if use == "socket" and table_format.encoding == "utf-8":
            request = Request(fields, others[0], on_bad_line, raw_fields=others[1])
            trickle = io.BytesIO(content)
            read = TableReader(request, table_format).stream(lambda _: trickle.read(32))
        else:
            warn = [].append
            read = read_tables(file.name, fields, table_format, on_bad_line, *others, warn)
        for table in read:
            assert len({len(values) for values in table.values()}) == 1
            assert all(table[field].dtype == float for field in fields)


def times(data):
    """Every cell becomes a time, or else is missing."""
    options, lines = data[0] if data else 0, data[1:].decode(errors="replace").split("\n")
    pattern, zone = TIME_FORMATS[options & 7], ZONES[options >> 3 & 3]
    with may_refuse():
        if options >> 5 == 7:
            pattern = lines.pop(0).replace("\ufffd", "")
        reader = Times(TableFormat(time=("t",), time_format=pattern, timezone=zone), Faults())
        for cells in (lines[:3], lines[3:]):
            times_s = reader.convert([pa.array(cells, pa.string())])
            assert len(times_s) == len(cells) and not np.isinf(times_s).any()


def where(data):
    """A condition and its negation never select the same row."""
    text, catalogue = data.decode(errors="surrogateescape"), Catalogue("f", GALAXIES, {})
    with may_refuse():
        selected = Predicate(text, "--where").holds(catalogue)
        assert len(selected) == len(GALAXIES)
        assert not (selected & Predicate(f"not ({text})", "--where").holds(catalogue)).any()


def _seeds(texts, options):
    return [bytes([option]) + text.encode() for text in texts for option in options]


def _frame_seeds():
    """Released frames under today's version, most of which still parse, and each kind of watch."""
    fixtures = Path(__file__).parents[1] / "tests/fixtures"
    for file in sorted(fixtures.glob("v*/frames.json")):
        for frame in map(bytes.fromhex, json.loads(file.read_text()).values()):
            parts = msgspec.msgpack.decode(frame)
            yield msgspec.msgpack.encode([WIRE_VERSION, *parts[1:4], *parts[4:][-1:]])
    for written in json.loads((fixtures / "v2/watches.json").read_text()):
        settings = Settings((from_stored(Watch, by_name(bytes.fromhex(written))),), 1, 1)
        yield encode_frame(FrameHeader(), [encode_record(Place(1, 2, 3, None, None, settings))])


_FRAMES = list(_frame_seeds())
_TABLES = [
    't,h,a,b.c\n2024-01-01 10:00,x,1.5,2\n2024-01-01 10:01,"y\nz",NA,"1,234.5"\n',
    "Title\n# h;t;a;b.c\nx;5;1,5 ms;2%\nx;LINUX-RESTART\n;;;\nb.c;a;t;h\n3%;2 s;6;y\n",
    "t k v h\n--- -- --\n1 a 1 x\n1 b.c 2 x\n2 a $3 x\nTotal\t1\n",
    '{"t":1,"h":[1,2],"a":1,"b":{"c":2}}\nnull\n{"a":"1,5","b.c":1e3,"k":"a","v":1}\n' * 2,
    '[\n{"t":1,"h":"x","a":1,"b":{"c":2}},\n{"data":[{"a":1.5,"k":"a","v":2,"t":3}]}\n]',
    "#RESOURCE\n#Name: x\na|b.c\nm|s\n-|--\n1|2\n",
]
_TIMES = [
    "2024-10-27 02:30\n2024-10-27 02:00\n2024-03-31T02:30:00.5\n2024-01-01 10:00+01:00",
    "31/01/2024 10:00\n01/02/2024 10:00\nNA\nJan 31, 2024 1:45 PM\n2024-01-01 00:00 UTC",
    "1706708700\n45322.57\n1e20\n-1\n24031 1345 +0100",
    "%Y %m %d\n2024 01 31",
]
_CONDITIONS = [
    "-5 < t <= 3e0 and not (`g-r` < 0.7 or class = 'E')",
    'objID == 1237648675603808636 | ~(ok != 1) && v[0] <> "x"',
]
TARGETS = {
    "frames": (frames, _FRAMES),
    "fields": (fields, [bytes([number, 0, 0, 99, 1]) for number in range(len(_FRAMES))]),
    "tables": (tables, _seeds(_TABLES, range(0, 256, 5))),
    "times": (times, _seeds(_TIMES, (0, 8, 11, 13, 14, 16, 23, 24, 232))),
    "where": (where, [text.encode() for text in _CONDITIONS]),
}
"""Each one's function, and the inputs from which the search starts."""

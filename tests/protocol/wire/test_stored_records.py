"""Records on disk: by field name, and by position as versions 1 and 2 had them."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.wire.forms import RecordReader, encode_record, from_stored, to_stored
from eigenwatch.protocol.wire.positional import by_name
from eigenwatch.protocol.wire.records import Local, Record
from eigenwatch.watches import kinds as _kinds  # noqa: F401 (importing registers the records)

RELEASED = json.loads((Path(__file__).parents[2] / "fixtures/v2/watches.json").read_text())
"""Each watch as release e0ea4db wrote it, and its fields as that release held them."""


class Sample(Record, tag="a test's sample"):
    values: Vector
    inner: Record | None = None
    note: Local[str] = ""
    count: int = 3


def holds(value, fields):
    if isinstance(fields, dict):
        return all(holds(getattr(value, name), field) for name, field in fields.items())
    if isinstance(fields, list):
        return len(value) == len(fields) and all(map(holds, value, fields))
    return (value.hex() if isinstance(value, bytes) else value) == fields


@pytest.mark.parametrize("written", RELEASED, ids=[w["name"] for w in RELEASED.values()])
def test_a_released_watch_keeps_every_setting(written):
    watch = from_stored(Watch, by_name(bytes.fromhex(written)))
    assert holds(watch, RELEASED[written])
    assert holds(from_stored(Watch, to_stored(watch)), RELEASED[written])


def test_defaults_are_stored_and_local_fields_are_not():
    stored = msgspec.msgpack.decode(to_stored(Sample(np.zeros(1), note="mine")))
    assert stored == {"tag": Sample.tag, "values": bytes(8), "inner": None, "count": 3}


@pytest.mark.parametrize(
    ("write", "read"), [(to_stored, from_stored), (encode_record, RecordReader(named=False).read)]
)
def test_a_record_from_any_module_can_stand_for_its_base(write, read):
    inner = read(Record, write(Sample(np.empty(0), Sample(np.ones(2), None, "mine", 7)))).inner
    assert (inner.values.tolist(), inner.note, inner.count) == ([1, 1], "", 7)


def test_a_tag_is_given_once():
    with pytest.raises(TypeError, match="is taken"):

        class Other(Record, tag=Sample.tag):
            pass

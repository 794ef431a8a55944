"""A finding's chart, as it is packed for the wire."""

import zlib

import numpy as np
import pytest
from support.hosts import found_in, noise

from eigenwatch.protocol.wire.forms import encode_record
from eigenwatch.watches.host.messages import PackedTrace


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-12, 0), (1e9, 1e11)])
@pytest.mark.parametrize("jump", [20, 1e12])
def test_it_keeps_its_times_and_every_value_to_a_hundredth_of_the_band(unit, origin, jump):
    rows = noise(400)
    rows[300:310, :2] += jump
    (finding,) = found_in(origin + unit * rows)
    trace, packed = finding.trace, finding.trace.packed()
    again = packed.unpacked()
    assert (again.rows == trace.rows).all() and (again.times_s == trace.times_s).all()
    for ours, theirs in zip(trace.series, again.series, strict=True):
        errors = [getattr(ours, line) - getattr(theirs, line) for line in ("seen", "low", "high")]
        assert ours.name == theirs.name and (np.abs(errors) < (ours.high - ours.low) / 100).all()
    assert len(encode_record(packed)) < len(encode_record(trace)) / 3


@pytest.mark.parametrize("planes", [b"nonsense", zlib.compress(bytes(10**7)), zlib.compress(b"1")])
def test_one_that_is_damaged_or_too_large_is_refused(planes):
    with pytest.raises(ValueError):
        PackedTrace(("a",), True, planes)

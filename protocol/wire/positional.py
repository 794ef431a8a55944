"""For migrations only: stores and checkpoints of versions 1 and 2 held `[tag, field, ...]`.

These tables describe files that exist, so they never follow a change in a record.
"""

from typing import Any

import msgspec

from eigenwatch.protocol.wire.forms import pack

_THRESHOLD = "window threshold band *strategy name span_s"
_FIELDS = {  # a star marks one that holds records
    "basis": "session epoch vector",
    "bookmark": "rows length digest",
    "cells": "origin steps offsets far norms damping",
    "checkpoint": "name *watches *bookmark",
    "checkpoint contents": "name *logs *bookmark",
    "cluster": "norm alpha weights clustering shrinkage",
    "count": "name value",
    "covariance": "columns window tolerance check resolution *strategy name span_s *transforms "
    "floor sensitivity least_spreads",
    "deviation": "name share expected seen",
    "feature": "name type bins edges slots *cells counts inflation quantiles",
    "features": "*features window least *strategy name span_s surveyed",
    "finding": "name watch episode edition kind severity *began *found *ended *columns *trace "
    "settled shares_rows calm_rows_left",
    "function": f"function_name columns {_THRESHOLD}",
    "gain": f"text_field label_field label term {_THRESHOLD}",
    "histogram": f"field reference edges values {_THRESHOLD}",
    "intake": "ready rows skipped *missing stalled empty clipped *suggestions idle crowded",
    "kept findings": "*findings",
    "kept watch": "*watch *status *snapshot *contribution",
    "moment": "row time_s",
    "peer": "bucket_s mitigation_s",
    "ratio": f"numerator denominator {_THRESHOLD}",
    "series": "name seen low high",
    "survey": "names types window least *strategy name span_s *features",
    "taken": "session epoch statistic",
    "trace": "rows times_s *series",
    "transform": "column rate low high log1p",
    "window log": "watch *status number finish rows columns timed learned",
}
_DRIFT = {"least": 0.005, "strategy": {"tag": "drift escrow"}, "name": "drift"}
_DEFAULTS: dict[str, dict[str, Any]] = {  # the last fields were left out if these, or empty
    "covariance": {"floor": 0.001, "sensitivity": 1.0},
    "feature": {"inflation": 1.0},
    "features": _DRIFT,
    "survey": _DRIFT,
}


def by_name(data: bytes) -> bytes:
    """The same record, as `to_stored` writes it. What is damaged is left for its reader to find."""
    try:
        return pack(_named(msgspec.msgpack.decode(data)))
    except (TypeError, ValueError, LookupError):
        return data


def _named(plain: Any) -> Any:
    if not plain or not isinstance(plain[0], str):
        return plain and list(map(_named, plain))
    tag, *values = plain
    named = {"tag": tag, **_DEFAULTS.get(tag, {})}
    for name, value in zip(_FIELDS.get(tag, "").split(), values, strict=False):
        named[name.lstrip("*")] = _named(value) if name[0] == "*" else value
    return named

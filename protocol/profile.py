"""What a node says of itself when it joins: its group, and the labels for its alerts."""

import re

from eigenwatch.protocol import limits
from eigenwatch.protocol.wire.records import Record
from eigenwatch.system.errors import InputError

_MOST_TAGS = 32
_LABEL = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]{0,127}")
_OWN_LABELS = "alertname cause column group incident instance node priority segment severity watch"


def check_tag_name(name: str) -> None:
    if not _LABEL.fullmatch(name):
        raise InputError(f"a tag is named like a Prometheus label, as team is, not {name[:40]!r}")
    if name in _OWN_LABELS.split():
        raise InputError(f"a tag cannot be named {name!r}, since alerts have that label already")


class Tag(Record, tag="tag"):
    name: str
    value: str

    def __post_init__(self) -> None:
        check_tag_name(self.name)
        if not (0 < len(self.value) <= 1_024 and self.value.isprintable()):
            raise InputError(f"the tag {self.name} needs 1 to 1,024 printable characters")


class Profile(Record, tag="profile"):
    group: str = ""
    tags: tuple[Tag, ...] = ()
    agentless: bool = False
    """Whether it runs beside the coordinator, on rows from a Prometheus server."""

    def __post_init__(self) -> None:
        if self.group:
            limits.check_name(self.group, "group")
        if len(self.tags) > _MOST_TAGS:
            raise InputError(f"a node has at most {_MOST_TAGS} tags")
        limits.check_distinct_names([tag.name for tag in self.tags], "tag")

    @property
    def labels(self) -> dict[str, str]:
        group = {"group": self.group} if self.group else {}
        return {tag.name: tag.value for tag in self.tags} | group

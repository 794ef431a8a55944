"""Matching the fields that a watch asks for to the names that a source has."""

import re
import unicodedata
from collections.abc import Sequence

from eigenwatch.system.errors import InputError

_NAMES_LISTED = 40
UNDECODED = "\ufffd"
"""What stands for bytes that are not in the encoding."""
ENCODING_HINT = "name the file's encoding, such as --encoding cp1252"


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def as_label(cell: str | None) -> str:
    """Labels, such as hosts, that differ only in spaces or in how accents are stored are one."""
    return unicodedata.normalize("NFC", " ".join((cell or "").split()))


def find_fields(fields: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """The position of each field that is there. Case and spacing matter only to break a tie."""
    by_folded: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        by_folded.setdefault(folded(name), []).append(position)
    found = {}
    for field in fields:
        alike = by_folded.get(folded(field), [])
        exact = [position for position in alike if names[position].strip() == field]
        # Where `t` and `T` are both asked for, neither may stand in for the other.
        matches = exact or [at for at in alike if names[at].strip() not in fields]
        if len(matches) > 1:
            raise InputError(f"{len(matches)} columns are named {field!r}")
        if matches:
            found[field] = matches[0]
    return found


def matching(wanted: Sequence[str], names: Sequence[str], less: Sequence[str] = ()) -> list[str]:
    """`wanted`, with each that holds a * replaced by the names that it matches, but for `less`.

    >>> matching(["Disk[*]", "cpu"], ["cpu", "disk[a]", "disk[b]"], less=["*b]"])
    ['disk[a]', 'cpu']
    >>> matching(["M*"], ["M*", "Mag"]), matching(["*"], ["M*", "Mag"], less=["M*"])
    (['M*'], ['Mag'])
    """

    found: list[str] = []
    for pattern in wanted:
        is_name = "*" not in pattern or pattern in names  # such as a stellar mass, M*
        matches = [pattern] if is_name else [name for name in names if _fits(name, pattern)]
        if not matches:
            raise InputError(f"no column matches {pattern!r}")
        found += [name for name in matches if name == pattern or name not in (*wanted, *found)]
    patterns = [pattern for pattern in less if pattern not in names]
    kept = [n for n in found if n not in less and not any(_fits(n, p) for p in patterns)]
    if found and not kept:
        raise InputError("every column is excluded")
    return kept


def _fits(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, folded(pattern).split("*"))), folded(name)))


def require_fields(fields: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    found = find_fields(fields, names)
    if absent := [field for field in fields if field not in found]:
        listed = ", ".join(repr(name[:40]) for name in names[:_NAMES_LISTED])
        more = ", ..." if len(names) > _NAMES_LISTED else ""
        wanted = ", ".join(map(repr, absent[:_NAMES_LISTED]))
        hint = f"; {ENCODING_HINT}" if UNDECODED in listed else ""
        raise InputError(f"no column named {wanted}; it has {listed or 'none'}{more}{hint}")
    return found

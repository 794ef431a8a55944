"""Lists and counts in words."""

from collections.abc import Sequence


def listed(names: Sequence[str]) -> str:
    """
    >>> listed("ab"), listed("abc"), listed("abcd")
    ('a and b', 'a, b and c', 'a, b and 2 others')
    """
    named = list(names) if len(names) <= 3 else [*names[:2], f"{len(names) - 2:,} others"]
    return " and ".join(filter(None, (", ".join(named[:-1]), *named[-1:])))


def first_of(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def told_apart(before: float, after: float) -> tuple[str, str]:
    """With just enough digits to tell the two apart."""
    digits = next((d for d in range(4, 17) if f"{before:.{d - 1}g}" != f"{after:.{d - 1}g}"), 17)
    return f"{before:,.{digits}g}", f"{after:,.{digits}g}"

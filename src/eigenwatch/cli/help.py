"""`--help`: commands and options under the headings of their jobs, with examples kept as typed."""

import textwrap
from collections.abc import Iterable, Sequence

from eigenwatch.cli.parsing import Option

_WIDTH, _WIDEST_TERM = 78, 24


def page(usage: str, text: str, entries: Iterable[tuple[str, str, str]]) -> str:
    """Each entry is a heading, a term and its meaning."""
    lines, sections = [f"Usage: eigenwatch {usage}"], dict[str, dict[str, str]]()
    for paragraph in text.split("\n\n"):
        if paragraph.lstrip().startswith("eigenwatch "):
            lines += "", *(f"  $ {example.strip()}" for example in paragraph.splitlines())
        else:
            lines += "", _wrapped("  ", paragraph, 2)
    for heading, term, meaning in entries:
        sections.setdefault(heading, {})[term] = meaning
    for heading, meanings in sections.items():
        lines += "", f"{heading}:"
        width = min(max(map(len, meanings)), _WIDEST_TERM)
        for term, meaning in meanings.items():
            lines += [f"  {term}"] * (long := len(term) > width)
            lines.append(_wrapped(f"  {'' if long else term:{width}}  ", meaning, width + 4))
    return "\n".join(lines)


def command_page(name: str, text: str, options: Sequence[Option]) -> str:
    usage, entries = f"{name} [OPTIONS]", []
    for one in sorted(options, key=lambda one: (bool(one.flags), one.advanced)):
        if not one.flags:
            usage += f" [{one.metavar}]" if one.nullable else f" {one.metavar}"
            usage += "..." * one.repeats
            entries.append(("Arguments", one.metavar, one.help))
        elif not one.hidden:
            term = f"{' / '.join(one.flags.split())} {one.metavar}".strip()
            default = str(one.default).removesuffix(".0")
            shown = one.default not in (None, "") and one.type is not bool
            entries.append((one.heading, term, one.help + f" Default: {default}." * shown))
    return page(usage, text, entries)


def _wrapped(start: str, text: str, indent: int) -> str:
    return textwrap.TextWrapper(_WIDTH, start, " " * indent, break_on_hyphens=False).fill(text)

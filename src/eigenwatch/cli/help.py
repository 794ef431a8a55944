"""`--help`: commands and options under the headings of their jobs, with examples kept as typed."""

import re
from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

_WIDEST_TERM = 24


def with_examples(text: str) -> str:
    """A paragraph of commands must not be wrapped."""
    marked = re.sub(r"\n\n(?= *eigenwatch )", "\n\n\b\n", text)
    return re.sub(r"(?m)^ *(?=eigenwatch )", "$ ", marked)


def _write(formatter: Any, entries: Iterable[tuple[str, tuple[str, str]]]) -> None:
    sections: dict[str, list[tuple[str, str]]] = {}
    for heading, entry in entries:
        sections.setdefault(heading, []).append(entry)
    for heading, listed in sections.items():
        with formatter.section(heading):
            formatter.write_dl(listed, col_max=_WIDEST_TERM)


def _options(options: Iterable[Any], context: Any) -> Iterable[tuple[str, tuple[str, str]]]:
    for option in options:
        if option.param_type_name == "argument":
            yield "Arguments", (option.metavar or option.name.upper(), option.help or "")
        elif entry := option.get_help_record(context):
            yield option.rich_help_panel or "Options", entry


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        def rank(option: Any) -> tuple[bool, bool]:
            return option.param_type_name != "argument", getattr(option, "advanced", False)

        _write(formatter, _options(sorted(self.get_params(ctx), key=rank), ctx))


class Commands(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        commands: Iterable[Any] = self.commands.values()
        shown = [command for command in commands if not command.hidden]
        _write(formatter, ((c.rich_help_panel, (c.name, c.help.partition("\n")[0])) for c in shown))
        _write(formatter, _options(self.get_params(ctx), ctx))

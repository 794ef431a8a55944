"""Whatever the manual names is there: pages, headings, files, commands and options."""

import re
import shlex
import tomllib

import pytest
from manual.pages import PAGES, ROOT, blocks, commands, prose

from eigenwatch.cli.app import COMMANDS, options_of
from eigenwatch.cli.parsing import from_flags

MANUAL = [page for page in PAGES if page.startswith(("README", "docs/"))]
OTHER_PROGRAMS_FLAGS = {"--profile"}


def links(page):
    """Each one's file and heading."""
    for target in re.findall(r"\]\((?!http)([^)\s]+)\)", prose(page)):
        name, _, heading = target.partition("#")
        yield ((ROOT / page).parent / name).resolve() if name else ROOT / page, heading


def headings(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def code_spans(page):
    return [" ".join(span.split()) for _, span in re.findall(r"(`+)(.+?)\1", prose(page), re.S)]


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, heading in links(page):
        assert path.exists()
        assert not heading or heading in headings(path)


def test_the_readme_lists_every_page():
    assert {ROOT / page for page in PAGES} - {path for path, _ in links("README.md")} == {
        ROOT / "README.md"
    }


@pytest.mark.parametrize("page", [*MANUAL, "CONTRIBUTING.md"])
def test_every_path_in_the_project_exists(page):
    folders = tuple(f"{path.name}/" for path in ROOT.iterdir() if path.name[0] != ".")
    words = (word for span in code_spans(page) for word in span.split())
    assert not [word for word in words if word.startswith(folders) and not (ROOT / word).exists()]


def test_every_page_that_the_code_names_exists():
    for path in (*ROOT.glob("*.yml"), *ROOT.glob("[a-z]*/**/*")):
        if path.suffix in (".py", ".js", ".yml", ".yaml") and ROOT / "build" not in path.parents:
            assert set(re.findall(r"docs/[\w/-]+\.md", path.read_text())) <= set(PAGES), path


@pytest.mark.parametrize("page", MANUAL)
def test_every_command_and_option_exists(page, cli):
    lines = [line for kind, block in blocks(page) if kind == "sh" for line in commands(block)]
    for line in (*lines, *code_spans(page)):
        if found := re.search(r"(?:^|exec \w+ )eigenwatch ([a-z][^&]*)", line):
            name, *arguments = shlex.split(found[1])
            assert name in COMMANDS, line
            if arguments:
                from_flags(options_of(name), arguments)
    named = (re.findall(r"--[\w-]+", span) for span in code_spans(page) if span.startswith("--"))
    flags = {flag for some in named for flag in some} - OTHER_PROGRAMS_FLAGS
    for name in COMMANDS:
        if flags:
            flags -= set(re.findall(r"--[\w-]+", cli(name, "--help").out))
    assert not flags


def test_the_example_configuration_is_accepted(cli, tmp_path):
    ((_, text),) = blocks("docs/reference/configuration.md")
    assert len(tomllib.loads(text)["watch"]) == 2
    (tmp_path / "example.toml").write_text(text)
    outcome = cli("coordinator", "--dry-run", "--config", tmp_path / "example.toml")
    assert outcome.code == 0, outcome.err

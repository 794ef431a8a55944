"""The manual's pages, and the blocks and commands in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
GUIDES = ["README.md", *sorted(str(p.relative_to(ROOT)) for p in ROOT.glob("docs/guides/*.md"))]
PAGES = sorted(
    str(path.relative_to(ROOT)) for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))
)
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def blocks(page):
    """Each fenced block's language and text."""
    return _BLOCK.findall((ROOT / page).read_text())


def prose(page):
    return _BLOCK.sub("", (ROOT / page).read_text())


def commands(block):
    """Each on one line, without its comment."""
    lines = re.sub(r"(?:\\|(?<=&&))\n +", " ", block).splitlines()
    return [re.sub(r"  +# .*", "", line) for line in lines]

"""The dashboard's page with its styles, its scripts and its data inside it."""

import base64
import hashlib
import json
import re
from typing import Any

from eigenwatch.coordinator.web.assets import static_text

MARK = '<meta name="generator" content="Eigenwatch report">'
_ASSET = re.compile(
    r'<link rel="stylesheet" href="static/(.+?)">|<script src="static/(.+?)"></script>'
)


def report_page(data: dict[str, Any]) -> str:
    hashes = []

    def inline(tag: re.Match[str]) -> str:
        style, script = tag.groups()
        text = static_text(style or script)
        if style:
            return f"<style>{text}</style>"
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        hashes.append(f"'sha256-{digest}'")
        return f"<script>{text}</script>"

    page = _ASSET.sub(inline, static_text("dashboard.html"))
    picture = base64.b64encode(static_text("mark.svg").encode()).decode()
    page = re.sub(r"(static/)?mark\.svg", f"data:image/svg+xml;base64,{picture}", page)
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src "
    policy += " ".join(hashes)
    # With no "<" in it, no name can end the element.
    payload = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    head = (
        f'{MARK}\n<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f'<script type="application/json" id="replay">{payload}</script>\n<title>'
    )
    return page.replace("<title>", head, 1)

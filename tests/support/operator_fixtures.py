import re
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from support.operator import Alertmanager, Inbox, Post
from support.processes import PATIENCE_S


@pytest.fixture
async def inbox():
    async with Inbox() as started:
        yield started


@pytest.fixture
def post(tmp_path):
    opened = Post(tmp_path)
    yield opened
    opened.store.close()


@pytest.fixture
async def alertmanager(tmp_path):
    program = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
    if not program:
        pytest.skip("install prometheus-alertmanager")
    async with Inbox() as pager:
        manager = Alertmanager(program, tmp_path, pager.url)
        manager.pager = pager
        await manager.start()
        yield manager
        await manager.stop()


@pytest.fixture
async def page():
    """A Chromium tab that lists its requests, and fails the test on a script error or a dialog."""
    if not (program := shutil.which("chromium")):
        pytest.skip("install chromium")
    expect.set_options(timeout=1000 * PATIENCE_S)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )
        tab, faults = await browser.new_page(viewport={"width": 1440, "height": 900}), []
        tab.requested = []
        tab.on("request", lambda request: tab.requested.append(request.url))
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("dialog", lambda dialog: faults.append(dialog.message))
        tab.on(
            "console",
            lambda m: re.search("ERR_CONNECTION|40[149]", m.text) or faults.append(m.text),
        )
        yield tab
        await browser.close()
    assert not faults

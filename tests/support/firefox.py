"""Debian's Firefox, driven over WebDriver BiDi. Playwright needs a build of its own."""

import asyncio
import contextlib
import itertools
import json
import re

import aiohttp


class Firefox:
    def __init__(self, socket):
        self._socket, self._numbers = socket, itertools.count(1)
        self.context = None

    async def call(self, method, **params):
        number = next(self._numbers)
        await self._socket.send_json({"id": number, "method": method, "params": params})
        while (answer := await self._socket.receive_json()).get("id") != number:
            pass
        assert answer["type"] == "success", answer
        return answer["result"]

    async def open(self, url, width):
        size = {"width": width, "height": 800}
        await self.call("browsingContext.setViewport", context=self.context, viewport=size)
        await self.call("browsingContext.navigate", context=self.context, url=url, wait="complete")

    async def evaluate(self, expression):
        script = {"expression": f"JSON.stringify(({expression}) ?? null)", "awaitPromise": False}
        answer = await self.call("script.evaluate", target={"context": self.context}, **script)
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    async def press(self, selector, pointer="mouse", times=1):
        """Near the left edge of the first such element."""
        element = f"document.querySelector({json.dumps(selector)})"
        await self.evaluate(f"{element}.scrollIntoView({{block: 'center'}})")
        box = await self.evaluate(f"{element}.getBoundingClientRect()")
        move = {"type": "pointerMove", "x": round(box["x"]) + 12, "y": round(box["y"]) + 8}
        click = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        source = {"type": "pointer", "id": pointer, "parameters": {"pointerType": pointer}}
        await self._perform({**source, "actions": [move, *click * times]})

    async def type(self, text):
        keys = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        await self._perform({"type": "key", "id": "keyboard", "actions": keys})

    async def _perform(self, source):
        await self.call("input.performActions", context=self.context, actions=[source])


@contextlib.asynccontextmanager
async def firefox(program, profile):
    options = "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"
    process = await asyncio.create_subprocess_exec(
        program, *options, stderr=asyncio.subprocess.PIPE
    )
    try:
        while not (
            found := re.search(rb"listening on (ws://\S+)", await process.stderr.readline())
        ):
            assert not process.stderr.at_eof(), "Firefox did not start"
        async with (
            aiohttp.ClientSession() as client,
            client.ws_connect(f"{found[1].decode()}/session") as socket,
        ):
            browser = Firefox(socket)
            await browser.call("session.new", capabilities={})
            browser.context = (await browser.call("browsingContext.create", type="tab"))["context"]
            yield browser
    finally:
        process.terminate()
        await process.communicate()

from urllib.parse import quote, quote_plus

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from eigenwatch.coordinator.web.server import HttpConfig, serve_http
from eigenwatch.system.errors import InputError

TOKEN = "0123456789abcdef"


async def hello(request):
    return web.Response(text="hello")


@pytest.mark.parametrize(
    ("token", "headers", "code"),
    [
        (None, {}, 200),
        (None, {"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        (None, {"Host": "rebound.example"}, 403),
        (None, {"Host": "localhost:port"}, 400),
        (None, {"Origin": "http://other.example"}, 403),
        (None, {"Origin": "null"}, 403),
        (TOKEN, {}, 401),
        (TOKEN, {"Authorization": "Bearer wröng"}, 401),
        (TOKEN, {"Authorization": f"Bearer {TOKEN}", "Host": "fleet.example"}, 200),
        (TOKEN, {"Authorization": f"Bearer {TOKEN}", "Origin": "http://other.example"}, 403),
    ],
)
async def test_host_origin_and_token_are_checked(token, headers, code):
    async with (
        serve_http(HttpConfig("127.0.0.1:0", token), [web.get("/", hello)]) as url,
        aiohttp.request("GET", url, headers=headers) as answer,
    ):
        assert answer.status == code
        assert "default-src 'self'" in answer.headers["Content-Security-Policy"]


@pytest.mark.parametrize("spell", [str, quote, quote_plus])
@pytest.mark.parametrize("token", [TOKEN, "0123+456/789abcd==", "0123&456%41;789abcd"])
async def test_a_token_in_the_address_becomes_a_cookie(token, spell):
    async with (
        serve_http(HttpConfig("127.0.0.1:0", token), [web.get("/", hello)]) as url,
        aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser,
        browser.get(URL(f"{url}/?token={spell(token)}", encoded=True)) as answer,
    ):
        assert (await answer.text(), answer.url.query_string) == ("hello", "")


def test_beyond_loopback_needs_a_long_token_or_insecure():
    with pytest.raises(InputError, match="needs --token"):
        HttpConfig("0.0.0.0:7480")
    with pytest.raises(InputError, match="16 characters"):
        HttpConfig("0.0.0.0:7480", "short")
    assert HttpConfig("0.0.0.0:7480", insecure=True).host_and_port == ("0.0.0.0", 7480)

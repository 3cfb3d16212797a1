"""One way to post with each HTTP client. It gives the head, and then each piece of the body."""

import http.client
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import pytest

from tests.transport.server import KEY

HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}


def _httpx(name):
    def post(url, body, take):
        with pytest.importorskip(name).stream("POST", url, content=body, headers=HEADERS) as got:
            take((got.status_code, got.reason_phrase, got.headers.get("x-request-id")))
            for piece in got.iter_bytes():
                take(piece)

    return post


def _async_httpx(name):
    async def post(url, body, take):
        async with (
            pytest.importorskip(name).AsyncClient() as client,
            client.stream("POST", url, content=body, headers=HEADERS) as got,
        ):
            take((got.status_code, got.reason_phrase, got.headers.get("x-request-id")))
            async for piece in got.aiter_bytes():
                take(piece)

    return post


def _requests(url, body, take):
    with pytest.importorskip("requests").post(url, body, headers=HEADERS, stream=True) as got:
        take((got.status_code, got.reason, got.headers.get("x-request-id")))
        for piece in got.iter_content(None):
            take(piece)


def _urllib3(url, body, take):
    pool = pytest.importorskip("urllib3").PoolManager(retries=False)
    with pool, pool.request("POST", url, body, headers=HEADERS, preload_content=False) as got:
        take((got.status, got.reason, got.headers.get("x-request-id")))
        for piece in got.stream():
            take(piece)


def _read(got, take):
    take((got.status, got.reason, got.headers.get("x-request-id")))
    while piece := got.read1():
        take(piece)


def _urllib(url, body, take):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, HEADERS)) as got:
            _read(got, take)
    except urllib.error.HTTPError as error:
        with error:
            _read(error, take)


def _http_client(url, body, take):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request("POST", urlsplit(url).path, body, HEADERS)
    with connection.getresponse() as got:
        _read(got, take)
    connection.close()


async def _aiohttp(url, body, take):
    async with (
        pytest.importorskip("aiohttp").ClientSession() as session,
        session.post(url, data=body, headers=HEADERS) as got,
    ):
        take((got.status, got.reason, got.headers.get("x-request-id")))
        async for piece in got.content.iter_any():
            take(piece)


CLIENTS = {
    "httpx": _httpx("httpx"),
    "httpx2": _httpx("httpx2"),
    "async httpx": _async_httpx("httpx"),
    "async httpx2": _async_httpx("httpx2"),
    "requests": _requests,
    "urllib3": _urllib3,
    "urllib": _urllib,
    "http.client": _http_client,
    "aiohttp": _aiohttp,
}

"""A WSGI service, with the routes that tests/support/web_servers.py lists."""

import time
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from wsgiref.types import StartResponse, WSGIEnvironment

Query = dict[str, str]


def answer(_: Query) -> list[bytes]:
    return [b"ok"]


def sleep(query: Query) -> list[bytes]:
    time.sleep(int(query["ms"]) / 1000)
    return answer(query)


def parts(query: Query) -> Iterator[bytes]:
    yield b"first"
    yield from sleep(query)


def large(_: Query) -> list[bytes]:
    return [bytes(1 << 20)]


ROUTES: dict[str, Callable[[Query], Iterable[bytes]]] = {
    "/sleep": sleep, "/parts": parts, "/large": large}


def application(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    request["wsgi.input"].read()
    query = dict(urllib.parse.parse_qsl(request["QUERY_STRING"]))
    body = ROUTES.get(request["PATH_INFO"], answer)(query)
    length = [("Content-Length", str(len(body[0])))] if isinstance(body, list) else []
    start_response("200 OK", length)
    return [] if request["REQUEST_METHOD"] == "HEAD" else body

"""One service under uvicorn or gunicorn, each of whose workers pushes a row for each request.

eigenwatch coordinator --columns latency,size --window 500
cd examples
uvicorn --workers 2 workers:asgi
gunicorn --workers 2 --config python:workers workers:wsgi

Workers may come and go. A service that has none left pages, unless it has closed its node, which
is what the two shutdown hooks are for.
"""

import os
import time

import eigenwatch

COORDINATOR = os.environ.get("EIGENWATCH_COORDINATOR", "tcp://127.0.0.1:7400")
node = eigenwatch.Node(COORDINATOR, "shop", per_process=True)  # on many hosts, give no name


def answer(path):
    started = time.perf_counter()
    body = f"{node.name} has no {path}\n".encode()
    node.push({"latency": time.perf_counter() - started, "size": len(body)})
    return body


def wsgi(environ, start_response):
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [answer(environ["PATH_INFO"])]


def worker_exit(server, worker):
    """gunicorn's shutdown hook. It usually stands in gunicorn.conf.py."""
    if worker.pid == os.getpid():  # the master is called too, for a worker that has vanished
        node.close()


async def asgi(scope, receive, send):
    if scope["type"] == "lifespan":
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        node.close()  # uvicorn's shutdown hook. In FastAPI, this follows the `yield` of `lifespan`
        await send({"type": "lifespan.shutdown.complete"})
    else:
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": answer(scope["path"])})

"""Serves the ticket model from two forked workers, and sends them tickets that drift.

python examples/ticket_model.py
eigenwatch coordinator --drift embedding,predicted,words --baseline reference.parquet --window 300
python examples/model_server.py

`app` is a WSGI application, so `gunicorn --workers 2 --chdir examples model_server:app` works too.
See workers.py for the hook that tells a service that was stopped from one that has died.
"""

import multiprocessing
import os
import random
from urllib.request import ProxyHandler, build_opener
from wsgiref.simple_server import WSGIRequestHandler, make_server

from ticket_model import SURGE, USUAL, predict, ticket

import eigenwatch

COORDINATOR = os.environ.get("EIGENWATCH_COORDINATOR", "tcp://127.0.0.1:7400")
node = eigenwatch.Node(COORDINATOR, "tickets", per_process=True)  # on many hosts, give no name


def app(environ, start_response):
    text = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0)).decode()
    answer = predict(text)
    node.push(answer)
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [answer["predicted"].encode()]


class Quiet(WSGIRequestHandler):
    def log_message(self, *message):
        pass


def work(server, stop):
    while not stop.is_set():
        server.handle_request()
    node.flush()


def main():
    forks = multiprocessing.get_context("fork")
    server = make_server("127.0.0.1", 0, app, handler_class=Quiet)
    server.socket.settimeout(0.1)  # both workers wake for a request, and only one gets it
    stop = forks.Event()
    workers = [forks.Process(target=work, args=(server, stop), daemon=True) for _ in range(2)]
    for worker in workers:
        worker.start()
    random.seed(1)
    caller, url = build_opener(ProxyHandler({})), f"http://127.0.0.1:{server.server_port}"
    for shares, what in ((USUAL, "the usual tickets"), (SURGE, "a surge of refunds")):
        print(f"Sending {what}", flush=True)
        for _ in range(600):
            caller.open(url, ticket(shares).encode()).close()
    try:
        input("See what the coordinator says, then press Enter to stop the workers. ")
    except EOFError:
        print()
    stop.set()
    for worker in workers:
        worker.join()
    node.close()  # or else the service, with no worker left, would be missed


if __name__ == "__main__":
    main()

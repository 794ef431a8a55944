import contextlib
import http.server
import shutil
import socket
import subprocess
import threading
import time
import urllib.request

import pytest


class Exporter(http.server.ThreadingHTTPServer):
    """Answers with `text`, or lets `answer` write what it likes."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/metrics"
        self.text, self.status, self.headers, self.answer = "", 200, {}, None
        self.requests = []


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        exporter = self.server
        exporter.requests.append(self.headers)
        with contextlib.suppress(OSError):
            self.send_response(exporter.status)
            for header in exporter.headers.items():
                self.send_header(*header)
            self.end_headers()
            if exporter.answer:
                exporter.answer(self.wfile)
            else:
                self.wfile.write(exporter.text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def exporter():
    with Exporter() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def serve():
    """Starts one of the Prometheus project's programs on loopback: its URL and its process."""
    started = []

    def start(program, ready_route, *options):
        if not shutil.which(program):
            pytest.skip(f"install {program}")
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        command = [program, f"--web.listen-address={address}", *options]
        started.append(process := subprocess.Popen(command, stderr=subprocess.DEVNULL))
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while process.poll() is None:
            with contextlib.suppress(OSError), direct.open(f"http://{address}{ready_route}"):
                return f"http://{address}", process
            time.sleep(0.02)
        raise AssertionError(f"{program} ended")

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def filled(serve, tmp_path_factory):
    """Starts a Prometheus server that holds these samples: each a series, a value and a time."""

    def start(samples, *options):
        if not shutil.which("promtool"):
            pytest.skip("install prometheus")
        folder = tmp_path_factory.mktemp("prometheus")
        lines = (f"{series} {value} {at_s}\n" for series, value, at_s in samples)
        (folder / "samples").write_text("".join(lines) + "# EOF\n")
        (folder / "empty.yml").touch()
        fill = "promtool", "tsdb", "create-blocks-from", "openmetrics", "samples", "data"
        subprocess.run(fill, cwd=folder, check=True, capture_output=True)
        options += f"--config.file={folder}/empty.yml", f"--storage.tsdb.path={folder}/data"
        return serve("prometheus", "/-/ready", *options, "--storage.tsdb.retention.time=99y")[0]

    return start

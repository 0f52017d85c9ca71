import functools
import html
import http.server
import io
import os
import re
import threading
import time
from collections import defaultdict
from urllib.parse import quote, unquote

import pytest


class Handler(http.server.SimpleHTTPRequestHandler):
    """Sends ranges, writes index pages as Apache does, counts, and fails as it is told to."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def send_head(self):
        self.server.requests.append((self.command, unquote(self.path), time.time()))
        if faults := self.server.faults[unquote(self.path)]:
            status, headers = faults.pop(0)
            self.close_connection = status == 200  # which promises more than it sends
            return self.reply(status, b"", headers)
        file = self.translate_path(self.path)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not (wanted and self.server.ranges and os.path.isfile(file)):
            return super().send_head()
        with open(file, "rb") as stream:
            stream.seek(int(wanted[1]))
            return self.reply(206, stream.read(int(wanted[2]) + 1 - int(wanted[1])), {})

    def list_directory(self, path):
        names = [entry.name + "/" * entry.is_dir() for entry in os.scandir(path)]
        links = ["?C=N;O=D", "/", "../", "mailto:nobody", "/icons/back.gif"]
        links += ["./" * (":" in name) + quote(name, "/&':+") for name in names]
        page = "".join(f'<a href="{html.escape(link, False)}">name</a>\n' for link in links)
        return self.reply(200, page.encode(), {"Content-Type": "text/html"})

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        return io.BytesIO(body)

    def copyfile(self, source, target):
        data = source.read()
        self.server.sent.append(len(data))
        target.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path, monkeypatch):
    """A web server on loopback for `tmp_path`."""
    monkeypatch.setattr("cosegd.sources.web._FIRST_PAUSE", 0.001)
    monkeypatch.setattr("cosegd.sources.web._quiet_until", {})
    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket.listen(64)
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.sent, server.ranges = [], [], True
        server.faults = defaultdict(list)  # by path: the statuses and headers of its next replies
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()

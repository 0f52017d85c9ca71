import subprocess
import sys

import pytest


class Server:
    """`cosegd review`, as a user starts it."""

    def __init__(self, store, *options):
        command = [sys.executable, "-m", "cosegd", "review", str(store), "--workers", "1", *options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().split()[1]
        self.origin, _, self.token = self.address.partition("/?token=")

    def end(self, *, kill=False):
        self.process.kill() if kill else self.process.terminate()
        self.process.communicate()


@pytest.fixture
def serve():
    started = []

    def start(store, *options):
        started.append(Server(store, *(options or ["--no-sam"])))
        return started[-1]

    yield start
    for server in started:
        if server.process.poll() is None:
            server.end()

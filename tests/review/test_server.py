"""Whom the server answers, and what it says of what it cannot do."""

import json
import shutil
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil

import cosegd


def ask(server, path, body=None, **headers):
    connection = HTTPConnection("127.0.0.1", urlsplit(server.origin).port)
    method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
    connection.request(method, path, data, headers)
    response = connection.getresponse()
    answer = response.status, response.read()
    connection.close()
    return answer


def test_it_answers_only_its_own_page(store, tmp_path, serve, command):
    server = serve(store)
    listening = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
    own, reject = f"/{server.token}", {"verdict": "reject", "places": [0]}
    assert ask(server, f"/?token={server.token}")[0] == ask(server, f"{own}/classes/1")[0] == 200
    decide, image = f"{own}/snapshots/1/decide", f"{own}/snapshots/1/0"
    for path in ("/", "/?token=wrong", "/store", "/wrong/snapshots/1/0/photo.jpg"):
        assert ask(server, path)[0] == 403
    for headers in (
        {"Host": "other.invalid"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
    ):
        assert ask(server, decide, reject, **headers)[0] == 403
    for path in ("cosegd.sqlite", "review.html", "snapshots/1/-1/photo.jpg"):
        assert ask(server, f"{own}/{path}")[0] == 404
    for path, body in (
        (f"{own}/snapshots/1/99/photo.jpg", None),
        (decide, {"verdict": "reject", "places": [-1]}),
        (decide, {"verdict": "other", "places": [0]}),
        (decide, [1]),
        (f"{image}/edit", {"tool": "regions", "size": 2, "point": [500, 1]}),
        (f"{image}/edit", {"tool": "brush", "radius": 2, "points": []}),
    ):
        assert ask(server, path, body)[0] == 422
    assert not cosegd.open(store).corrections()

    tunnel = {"Host": "localhost:9999", "Origin": "http://localhost:9999"}
    assert ask(server, decide, reject, **tunnel)[0] == 200
    assert [each.path for each in cosegd.open(store).corrections()] == ["a.jpg"]

    taken = command("review", store, "--no-sam", "--port", urlsplit(server.origin).port)
    assert taken.returncode == 1 and "cannot listen on port" in taken.stderr

    shutil.rmtree(tmp_path / "photos")
    assert ask(server, f"{image}/photo.jpg")[0] == 200
    status, why = ask(server, f"{image}/edit", {"tool": "regions", "size": 2, "point": [1, 1]})
    assert status == 422 and b"only the brush works here" in why
    assert (
        ask(server, f"{image}/edit", {"tool": "brush", "radius": 2, "points": [[1, 1]]})[0] == 200
    )
    assert cosegd.open(store).image("cat", "a.jpg").mask[1, 1]

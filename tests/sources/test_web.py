import pickle
import time
from email.utils import formatdate

import pytest

from cosegd.errors import IncompleteClass, SourceError
from cosegd.sources.opening import open_source
from cosegd.sources.reading import read_bytes
from tests.sources.packing import CLASSES, LAYOUTS, TARS, WNIDS, contents, write


@pytest.mark.parametrize("layout", ["folders", "manifest", "tar of tars", "Kaggle's zip"])
def test_a_web_server_is_a_source(web, tmp_path, layout):
    files, name = LAYOUTS[layout]
    write(tmp_path, files)
    assert contents(f"{web.url}/{name}") == CLASSES


def test_no_name_is_lost_from_an_index_page(web, tmp_path):
    names = ["jack-o'-lantern", "salt & pepper", "R&amp;D", "a:b", "50% é+猫", "why?", "#1", 'a"b']
    write(tmp_path / "it's", {f"{name}/{name}.jpg": b"x" for name in names})
    assert contents(f"{web.url}/it's") == {name: {f"{name}.jpg": b"x"} for name in names}


@pytest.mark.parametrize("status", [404, 410])
def test_a_listed_image_that_is_missing_is_its_own_fault(web, tmp_path, status):
    write(tmp_path, {"cat/a.jpg": b"a", "cat/b.jpg": b"b", "dog/c.jpg": b"c"})
    web.faults["/cat/b.jpg"] += [(status, {})] * 9
    listing = open_source(web.url).listing("cat")
    assert [entry.path for entry in listing.entries] == ["a.jpg"]
    assert listing.unreadable == {"b.jpg": "the file does not exist"}
    with pytest.raises(FileNotFoundError):
        read_bytes(f"{web.url}/cat/b.jpg")


@pytest.mark.parametrize("folder", ["/cat/", "/cat/2023/"])
def test_a_listed_folder_that_is_missing_fails_its_class(web, tmp_path, folder):
    write(tmp_path, {"cat/a.jpg": b"a", "cat/2023/b.jpg": b"b", "dog/c.jpg": b"c"})
    web.faults[folder] += [(404, {})] * 9
    source = open_source(web.url)
    with pytest.raises(IncompleteClass, match="is listed, but does not exist"):
        source.listing("cat")
    assert source.listing("dog").entries


def test_passing_errors_are_retried_wherever_they_fall(web, tmp_path):
    write(tmp_path, {"cat/a.jpg": b"a"} | TARS)
    for path in ("/", "/cat/", "/cat/a.jpg", f"/{WNIDS[0]}.tar"):
        web.faults[path] += [(429, {}), (503, {}), (502, {"Retry-After": "soon"})]
    assert contents(web.url) == CLASSES | {"cat": {"a.jpg": b"a"}}
    web.faults["/cat/a.jpg"].append((200, {"Content-Length": 9}))
    assert read_bytes(f"{web.url}/cat/a.jpg") == b"a"


@pytest.mark.parametrize("as_date", [False, True])
def test_no_request_comes_before_the_server_allows_it(web, tmp_path, as_date):
    write(tmp_path, {"a.jpg": b"a"})
    allowed = int(time.time()) + 1
    web.faults["/a.jpg"].append(
        (429, {"Retry-After": formatdate(allowed, usegmt=True) if as_date else 1})
    )
    assert read_bytes(f"{web.url}/a.jpg") == b"a"
    assert web.requests[1][2] >= allowed - 0.01


@pytest.mark.parametrize(
    ("fault", "tries"), [((503, {}), 6), ((403, {}), 1), ((429, {"Retry-After": 86400}), 1)]
)
@pytest.mark.parametrize("member", ["", "tar:0:1:"])
def test_a_lasting_error_ends_in_one_that_a_worker_can_send(web, fault, tries, member):
    web.faults["/a"] += [fault] * 20
    with pytest.raises(SourceError, match=str(fault[0])) as caught:
        read_bytes(f"{member}{web.url}/a")
    assert len(web.requests) == tries
    assert (caught.value.__context__, caught.value.__cause__) == (None, None)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_an_archive_needs_a_server_that_sends_ranges(web, tmp_path):
    write(tmp_path, TARS)
    web.ranges = False
    with pytest.raises(SourceError, match="does not send ranges"):
        contents(f"{web.url}/{WNIDS[0]}.tar")

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import fsspec
import numpy as np
import pytest
from moto.server import ThreadedMotoServer

import cosegd
from cosegd.errors import SourceError, UsageError
from cosegd.sources import urls
from cosegd.sources.opening import open_source
from cosegd.sources.reading import read_bytes
from cosegd.sources.selection import select_classes
from tests.sources.packing import CLASSES, FILES, LAYOUTS, TARS, WNIDS, contents, under, write

KEY, SECRET = "AKIADUMMYDUMMYDUMMY0", "dummy-secret-for-moto"


@pytest.fixture(scope="module")
def s3():
    """An S3 server on loopback, and an environment that lets no client look elsewhere."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        system = fsspec.filesystem("s3", use_listings_cache=False)
        system.mkdir("bucket")
        yield system
        system.clear_instance_cache()
    server.stop()


@pytest.fixture
def upload(s3, tmp_path):
    def upload(files):
        for path, data in files.items():
            s3.pipe_file(f"{top}/{path}", data.encode() if isinstance(data, str) else data)
        return top

    top = f"s3://bucket/{tmp_path.name}"
    return upload


@pytest.mark.parametrize(
    "layout",
    ["folders", "folder of tars", "tar of tars", "Kaggle's zip", "Kaggle's val", "manifest"],
)
def test_every_kind_of_layout_is_read_from_s3(upload, tmp_path, layout):
    files, name = LAYOUTS[layout]
    url = f"{upload(files)}/{name}"
    assert contents(url, cache=tmp_path) == CLASSES
    if "Kaggle" in layout:
        assert list(select_classes(["tench"], WNIDS, locations=[url], words_file=None)) == [
            WNIDS[0]
        ]


def test_a_listing_of_several_pages_is_whole(upload, s3, monkeypatch):
    names = {f"{n}.jpg" for n in range(25)} | {"a b+c%20#é::[1].jpg", "deep/a.jpg"}
    top = upload(under("cat", dict.fromkeys(names, b"x")) | {"cat/.hidden.jpg": b"x"})
    s3.call_s3("put_object", Bucket="bucket", Key=top.split("/", 3)[3] + "/cat/")
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "10")
    assert s3.call_s3("list_objects_v2", Bucket="bucket")["KeyCount"] == 10
    assert contents(top + "/") == {"cat": dict.fromkeys(names, b"x")}


def test_changes_in_a_bucket_are_seen(upload, s3):
    source = open_source(upload({"cat/a.jpg": b"a", "cat/b.jpg": b"b"}))
    first, second = source.listing("cat").entries
    upload({"cat/a.jpg": b"A"})
    s3.rm_file(second.locator)
    (changed,) = source.listing("cat").entries
    assert changed.stamp != first.stamp
    with pytest.raises(FileNotFoundError):
        read_bytes(second.locator)
    s3.rm_file(first.locator)
    with pytest.raises(SourceError, match="can no longer be read"):
        source.listing("cat")
    with pytest.raises(UsageError, match="does not exist"):
        open_source(source.location)


def test_a_job_with_source_and_arrays_on_s3(upload, s3, tmp_path, run_scripted, script):
    top, store = upload(under("train", TARS)), tmp_path / "remote"
    arguments = ["run", f"{top}/train", "--store", store, "--arrays", f"{top}/arrays", "--json"]
    job = subprocess.run(
        [sys.executable, "-m", "tests.scripted", script.folder, *arguments, "--workers", "1"],
        capture_output=True,
        cwd=Path(__file__).parents[2],
    )
    assert job.returncode == 0, job.stderr
    assert json.loads(job.stdout)["described"] == len(FILES)
    assert s3.find(f"{top}/arrays")
    assert not list(store.rglob("*.zip"))

    run_scripted(write(tmp_path / "photos", FILES), tmp_path / "local")
    remote, local = (
        {(r.label, r.path): r.mask for r in cosegd.open(each).images()}
        for each in (store, tmp_path / "local")
    )
    np.testing.assert_equal(remote, local)

    kept = [file.read_bytes() for file in store.rglob("*") if file.is_file()]
    kept += [gzip.decompress(file.read_bytes()) for file in store.rglob("*.gz")]
    for data in (job.stdout, job.stderr, *kept):
        assert KEY.encode() not in data
        assert SECRET.encode() not in data


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:s3cr3t@bucket/train",
        "s3://key:s3cr3t/with/slash@bucket/train",
        "https://s3cr3t@127.0.0.1/train.tar",
        "https://127.0.0.1/train.tar?X-Amz-Signature=s3cr3t",
        "simplecache::ftp://me:s3cr3t@127.0.0.1/train",
    ],
)
def test_a_url_with_credentials_is_refused_without_showing_them(url):
    with pytest.raises(UsageError, match="may not hold a login") as caught:
        urls.check_url(url)
    assert "s3cr3t" not in str(caught.value)


def test_a_refusal_by_the_server_stops_the_job_and_shows_no_credential(s3):
    said = f"{KEY} may not use http://me:s3cr3t@127.0.0.1/a?token=s3cr3t with {SECRET}"

    def refuse(*_):
        raise PermissionError(said)

    with pytest.raises(SourceError) as caught:
        urls.reach("s3://bucket/a.jpg", refuse)
    assert str(caught.value).endswith("*** may not use http://***@127.0.0.1/a?*** with ***")
    assert caught.value.__context__ is None

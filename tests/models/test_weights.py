"""Getting the weights, against a hub of our own on loopback that serves a tiny DINOv2."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from safetensors.numpy import save

import cosegd
from cosegd.errors import CosegdError
from cosegd.models import weights
from cosegd.models.backbone import cache
from cosegd.models.backbone.tokens import forward

REVISION, WIDTH = "a" * 40, 16


def tiny_model(seed=0, **config):
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 17, WIDTH),
    }
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, 14, 14), "layernorm": (WIDTH,)}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{part}"] = (WIDTH, WIDTH)
        for n in (1, 2):
            layers[f"{block}.mlp.fc{n}"], layers[f"{block}.norm{n}"] = (WIDTH, WIDTH), (WIDTH,)
            shapes[f"{block}.layer_scale{n}.lambda1"] = (WIDTH,)
    for name, shape in layers.items():
        shapes[f"{name}.weight"], shapes[f"{name}.bias"] = shape, (WIDTH,)
    random = np.random.default_rng(seed)
    tensors = {name: random.normal(0, 0.2, shape).astype("f4") for name, shape in shapes.items()}
    config = {"model_type": "dinov2", "num_attention_heads": 2, **config}
    return {weights.TENSORS: save(tensors), weights.CONFIG: json.dumps(config).encode()}


def sha256_of(files):
    return hashlib.sha256(files[weights.TENSORS]).hexdigest()


def write(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(weights.CACHE_VARIABLE, str(tmp_path / "graphs"))


@pytest.fixture
def hub(tmp_path):
    """`hub.start` runs a process that asks it for our/tiny, and `hub.fetched` lists the GETs."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.rpartition("/")[2]
            repository = self.path[1:].partition("/resolve/")[0]
            files = {"our/tiny": server.files, **server.presets}.get(repository, {})
            found, content = name in files, files.get(name, b"")
            self.send_response(200 if found else 404)
            self.send_header("X-Repo-Commit", REVISION)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            server.fetched.append(self.path)
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    def start(code, pinned=None, port=None):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        ours = {
            "HF_ENDPOINT": f"http://127.0.0.1:{port or server.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "no_proxy": "127.0.0.1",
        }
        prelude = "from cosegd.models import weights\nfrom cosegd.models.backbone import cache\n"
        if pinned:
            prelude += f"weights.PINS['our/tiny'] = weights.Pin({REVISION!r}, {pinned!r})\n"
        for repository, files in server.presets.items():
            pin = f"weights.Pin({REVISION!r}, {sha256_of(files)!r})"
            prelude += f"weights.PINS[{repository!r}] = {pin}\n"
        command = [sys.executable, "-c", prelude + code]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=inherited | ours, **pipes)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.fetched, server.start = tiny_model(), [], start
        server.sha256 = sha256_of(server.files)
        pinned = (weights.SMALL, weights.BASE, weights.SAM)
        server.presets = {name: tiny_model(seed) for seed, name in enumerate(pinned, 10)}
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


PREPARE = "print(cache.prepare('our/tiny').graph)"
COMMAND = "import sys; from cosegd import cli; sys.argv[1:] = {!r}; sys.exit(cli.main())"


def test_jobs_that_start_together_download_the_pinned_revision_once(hub):
    jobs = [hub.start(PREPARE, hub.sha256) for _ in range(2)]
    first, second = (job.communicate()[0] for job in jobs)
    assert first == second and os.path.isfile(first.strip())
    assert hub.fetched.count(f"/our/tiny/resolve/{REVISION}/{weights.TENSORS}") == 1
    hub.files = {}
    assert hub.start(PREPARE, hub.sha256).communicate()[0] == first


def test_a_download_with_another_checksum_makes_no_graph(hub, tmp_path):
    hub.files = tiny_model(seed=1)
    assert "wrong checksum" in hub.start(PREPARE, hub.sha256).communicate()[1]
    assert not list(tmp_path.glob("graphs/*.onnx"))


def test_fetched_weights_of_another_repository_serve_from_their_folder(hub, tmp_path):
    words = ["fetch-weights", "--weights", "our/tiny", "--out", str(tmp_path / "kept")]
    assert "Saved our/tiny" in hub.start(COMMAND.format(words)).communicate()[0]
    assert cache.prepare(tmp_path / "kept").weights == hub.sha256
    image = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)
    assert cosegd.cosegment([image], weights=tmp_path / "kept")[0].shape == (30, 50)


def test_a_fetched_folder_serves_every_preset_and_the_refiner_with_no_hub(hub, tmp_path):
    kept = str(tmp_path / "kept")
    hub.start(COMMAND.format(["fetch-weights", "--out", kept])).communicate()
    shutil.rmtree(tmp_path / "hub")
    hub.fetched.clear()
    job = hub.start(
        f"for wanted in weights.SMALL, weights.BASE:\n"
        f"    print(weights.obtain(weights.source_for(wanted, {kept!r})).sha256)\n"
        f"print(weights.checksum(weights.sam_folder({kept!r}) / weights.TENSORS))"
    )
    checksums, said = job.communicate()
    assert checksums.split() == [sha256_of(files) for files in hub.presets.values()]
    assert not said and not hub.fetched


def test_a_folder_with_another_model_than_the_presets_is_used_and_named(hub, tmp_path):
    folder = str(write(tmp_path / "w", hub.presets[weights.SMALL]))
    source, said = hub.start(f"print(weights.source_for(weights.BASE, {folder!r}))").communicate()
    (line,) = said.splitlines()
    assert source.strip() == folder and f"Using {weights.SMALL}" in line and weights.BASE in line


def test_a_folder_with_other_tensors_for_sam_is_refused(tmp_path):
    write(weights.folder_for(weights.SAM, tmp_path), tiny_model())
    with pytest.raises(CosegdError, match="is damaged or is not facebook/sam2"):
        weights.sam_folder(tmp_path)


def test_no_network_is_one_line_and_no_retry(hub, tmp_path):
    with socket.socket() as closed:  # bound, so that nothing else listens there
        closed.bind(("127.0.0.1", 0))
        words = ["fetch-weights", "--out", str(tmp_path / "x")]
        job = hub.start(COMMAND.format(words), port=closed.getsockname()[1])
        (line,) = job.communicate()[1].splitlines()
    assert job.returncode == 1 and "without a network" in line


def test_weights_that_cannot_be_had_are_one_line(hub, tmp_path):
    job = hub.start(
        COMMAND.format(["fetch-weights", "--weights", "our/other", "--out", str(tmp_path / "x")])
    )
    (line,) = job.communicate()[1].splitlines()
    assert job.returncode == 1 and "cannot download the weights our/other" in line


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({weights.CONFIG: tiny_model()[weights.CONFIG]}, "has no model.safetensors"),
        ({**tiny_model(), weights.TENSORS: b"cut short"}, "damaged or is not DINOv2"),
        ({**tiny_model(), weights.CONFIG: b"{"}, "cannot read the weights"),
        (tiny_model(model_type="bert"), "holds a bert model"),
        (tiny_model(use_swiglu_ffn=True), "small, base and large"),
        (None, "neither a folder nor a repository"),
    ],
)
def test_a_wrong_folder_is_refused_with_its_cause(tmp_path, files, message):
    with pytest.raises(CosegdError, match=message):
        cache.prepare(write(tmp_path / "w", files) if files else tmp_path / "missing")


def test_a_damaged_graph_is_made_again(tmp_path):
    folder = write(tmp_path / "w", tiny_model())
    graph = cache.prepare(folder).graph
    graph.write_bytes(graph.read_bytes()[:-100])
    assert forward(cache.prepare(folder).graph, np.zeros((28, 42, 3), "u1")).patches.shape == (
        2,
        3,
        WIDTH,
    )


def test_fetching_never_replaces_another_model(tmp_path):
    ours, theirs = write(tmp_path / "a", tiny_model()), write(tmp_path / "b", tiny_model(seed=1))
    with pytest.raises(CosegdError, match="exists and differs"):
        weights.copy_to(ours, theirs)
    assert (theirs / weights.TENSORS).read_bytes() == tiny_model(seed=1)[weights.TENSORS]

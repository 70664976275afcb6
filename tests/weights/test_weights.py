"""Loading, saving, publishing and downloading, against a stand-in server on loopback."""

import base64
import hashlib
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from safetensors.torch import load_file, save_file

from support import ENVIRONMENT, ROOT, python, reef, tensor
from undive import UnDIVE
from undive.nets.fastflownet import FastFlowNet
from undive.weights import download, store

COMMIT = "a" * 40


class Handler(BaseHTTPRequestHandler):
    """Serves `server.files`, and as much of the Hub's API as a push needs."""

    def reply(self, body, status=200):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body) + 999 * self.path.endswith("/cut")))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        self.server.requests += 1
        body = self.server.files.get(self.path.rpartition("/")[2])
        self.reply(body or b"", 200 if body else 404)

    do_HEAD = do_GET

    def do_POST(self):
        body, address = self.rfile.read(int(self.headers["Content-Length"])), self.server.address + "/diver/reef"
        if "/preupload/" in self.path:
            files = json.loads(body)["files"]
            return self.reply({"files": [f | {"uploadMode": "regular", "shouldIgnore": False} for f in files]})
        for line in map(json.loads, body.splitlines() if "/commit/" in self.path else []):
            if line["key"] == "file":
                self.server.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
        self.reply({"url": address, "commitUrl": f"{address}/commit/{COMMIT}", "commitOid": COMMIT})

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.files, running.requests, running.address = {}, 0, f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


def test_the_bundled_model(model):
    assert not model.training and not any(p.requires_grad for p in model.prior.parameters())
    assert (store.BUNDLED / "model.safetensors").stat().st_size <= 15e6
    assert (ROOT / "MODEL_CARD.md").read_bytes() == store.BUNDLED_CARD.read_bytes()


def test_saving_loses_nothing_and_the_card_follows_the_weights(tmp_path):
    model = UnDIVE.from_pretrained(device="cpu")
    model.save_pretrained(tmp_path)
    assert "lsui/val" in (tmp_path / "README.md").read_text()
    assert json.loads((tmp_path / "config.json").read_text())["format_version"] == 2
    model.grid.out.bias.data += 1e-6
    model.save_pretrained(tmp_path)
    assert "lsui/val" not in (tmp_path / "README.md").read_text()
    loaded = UnDIVE.from_pretrained(tmp_path, device="cpu").state_dict()
    assert all(value.equal(loaded[key]) for key, value in model.state_dict().items())


@pytest.mark.parametrize("fault", ["missing", "unexpected", "shape", "version", "cut"])
def test_loading_is_strict(fault, model, tmp_path):
    model.save_pretrained(tmp_path)
    weights = tmp_path / "model.safetensors"
    state = {key: value.clone() for key, value in load_file(weights).items()}
    if fault == "missing":
        del state["guide.out.bias"]
    save_file(
        state | {"unexpected": {"x": torch.ones(1)}, "shape": {"guide.out.bias": torch.ones(2)}}.get(fault, {}), weights
    )
    if fault == "version":
        (tmp_path / "config.json").write_text('{"format_version": 99}')
    if fault == "cut":
        weights.write_bytes(weights.read_bytes()[:9999])
    with pytest.raises(ValueError, match={"version": "99", "cut": "damaged"}.get(fault, "not UnDIVE's weights")):
        UnDIVE.from_pretrained(tmp_path)


def test_push_to_hub_and_load_again(server, tmp_path):
    script = """if True:
        from undive import UnDIVE
        ours = UnDIVE.from_pretrained()
        ours.push_to_hub("diver/reef", token="stand-in")
        theirs = UnDIVE.from_pretrained("diver/reef").state_dict()
        print(all(value.equal(theirs[key]) for key, value in ours.state_dict().items()))
    """
    hub = {"HF_ENDPOINT": server.address, "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
    hub |= {"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "no_proxy": "127.0.0.1"}
    assert python("-c", script, env=ENVIRONMENT | hub).split() == ["True"]
    assert server.files["README.md"].split(b"---")[2] == (ROOT / "MODEL_CARD.md").read_bytes().split(b"---")[2]


def saved(value):
    torch.save(value, data := io.BytesIO())
    return data.getvalue()


def test_a_download_is_announced_checked_and_made_once(server, capsys):
    data = server.files["kbr"] = saved({"state_dict": {"nets.depth.encoder.stem_0.bias": torch.ones(2)}})
    blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    for _ in range(2):
        assert list(download.fetch(download.SLOWTV._replace(url=server.address + "/kbr", blob=blob))) == [
            "downsample.0.0.bias"
        ]
    assert server.requests == 1 and capsys.readouterr().err.count("non-commercial") == 1


@pytest.mark.parametrize("name", ["page", "cut", "absent", "code", "tampered"])
def test_a_bad_download_is_never_cached(name, server, tmp_path):
    good = saved({"a": torch.ones(2)})
    server.files |= {"page": b"<html>Sign in</html>", "cut": good, "code": saved({"a": print}), "tampered": good}
    release = download.FASTFLOWNET if name == "tampered" else download.SLOWTV
    with pytest.raises(ConnectionError, match=f"Download {server.address}/{name} and save it as {tmp_path}"):
        download.fetch(release._replace(url=f"{server.address}/{name}"))
    assert not list((tmp_path / "torch/hub/checkpoints").iterdir())


def test_a_named_file_needs_no_download_and_stays_out_of_the_model(model, tmp_path):
    state = {key.replace("up.", "up"): value for key, value in FastFlowNet().state_dict().items()}
    torch.save(state, tmp_path / "flow.pth")
    keys, frame = list(model.state_dict()), tensor(reef())
    assert model.estimate_flow(frame, frame, weights=tmp_path / "flow.pth").shape == (1, 2, 96, 160)
    assert list(model.state_dict()) == keys

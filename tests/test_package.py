"""The package as users get it, and the snippets that they copy."""

import re
import shutil
import subprocess

import pytest
from PIL import Image

import undive
from support import ENVIRONMENT, ROOT, python, read, reef

OFFLINE = "import socket; socket.socket.connect = socket.getaddrinfo = None\n"
UNINSTALLED = ENVIRONMENT | {"PYTHONPATH": ""}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "undive", folder / "undive")
    for name in "hubconf.py", "pyproject.toml", "setup.py", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder)
    return folder


def test_torch_hub_loads_a_clone(clone, clip, tmp_path):
    script = f"""import sys, torch
model = torch.hub.load({str(clone)!r}, "undive", source="local")
print(model.enhance_video({str(clip)!r}, "out.mp4"), sys.modules["undive"].__file__)"""
    assert python("-c", OFFLINE + script, cwd=tmp_path, env=UNINSTALLED).split() == [
        "out.mp4",
        f"{clone}/undive/__init__.py",
    ]


def test_the_wheel_works_with_no_network(clone, clip, tmp_path):
    site = tmp_path / "site"
    install = "-m pip install --no-deps --no-index --no-build-isolation --target".split()
    python(*install, site, clone, env=UNINSTALLED)
    script = f"""import undive, undive.cli
assert undive.__file__.startswith({str(site)!r})
undive.UnDIVE.from_pretrained().save_pretrained("saved")
raise SystemExit(undive.cli.main(["enhance", {str(clip)!r}, "-o", "out.mp4", "--weights", "saved"]))"""
    python("-c", OFFLINE + script, cwd=tmp_path, env=ENVIRONMENT | {"PYTHONPATH": str(site)})
    assert len(read(tmp_path / "out.mp4")) == 20 and not (site / "train").exists()
    assert undive.__version__ in subprocess.check_output([site / "bin/undive", "--version"], env=ENVIRONMENT, text=True)


def test_heavy_libraries_load_only_when_needed():
    script = """import sys, undive.cli
undive.cli.parser()
print(*{"torch", "numpy", "av", "numba"} & sys.modules.keys(), "|")
undive.UnDIVE.from_pretrained()
print(*{"av", "numba"} & sys.modules.keys())"""
    assert python("-c", script).strip() == "|"


def test_no_public_name_is_a_submodules():
    assert not set(undive.__all__) & {path.stem for path in (ROOT / "undive").iterdir()}
    assert all(callable(getattr(undive, name)) for name in undive.__all__)


@pytest.mark.parametrize("page", ["README.md", "MODEL_CARD.md", "undive/weights/other_card.md"])
def test_python_snippets_run(page, clip, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(clip, "dive.mp4")
    Image.fromarray(reef()).save("photo.jpg")
    model.save_pretrained("path/to/this/model")
    snippets, names = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL), {}
    for snippet in snippets:
        exec(snippet.replace('"path/to/undive"', repr(str(ROOT))), names)
    assert len(read(tmp_path / "dive_enhanced.mp4")) == 20


def test_the_readmes_commands_run(clip, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "card").mkdir()
    for name in "dive.mp4", "dive_enhanced.mp4", "card/a.mp4":
        shutil.copy(clip, name)
    served = []
    monkeypatch.setattr("undive.app.server.wait", lambda page: served.append(page.local_url))
    blocks = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
    for line in re.findall(r"(?:^|&& )undive ([^&#\n]*)", blocks, re.MULTILINE):
        assert command(*line.split())[0] == 0, line
    assert len(served) == 1 and served[0].startswith("http://127.0.0.1:")
    assert all((tmp_path / name).exists() for name in ("dive_preview.jpg", "out/a.mp4", "look.cube"))
    before, after = read(tmp_path / "sample.mp4"), read(tmp_path / "sample_enhanced.mp4")
    assert before.shape == after.shape == (120, 360, 640, 3)
    assert after[:, 200:, :, 0].mean() > 1.5 * before[:, 200:, :, 0].mean()

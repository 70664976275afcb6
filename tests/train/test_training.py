import csv
import json
import socket
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import data
import evaluate
import finetune
import loop
import losses
import prior
import spatial
import temporal
import undive
from flow import dis
from support import ROOT, make_clip, psnr, python, read, reef, tensor
from undive import UnDIVE
from undive.tensors import warp
from undive.weights.convert import PLAIN_CONFIG

SMALL = ["--size", 48, "--batch", 2, "--precision", "no"]


@pytest.fixture
def script(monkeypatch):
    def run(module, *arguments):
        monkeypatch.setattr(sys, "argv", ["train", *map(str, arguments)])
        module.main()

    return run


def save(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture).save(path)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """Six pairs of a warm look."""
    folder = tmp_path_factory.mktemp("pairs")
    for index in range(6):
        save(folder / f"raw/{index}.png", raw := np.roll(reef(), 25 * index, 1))
        save(folder / f"reference/{index}.png", (undive.enhance(raw) * (1, 0.85, 0.6)).astype(np.uint8))
    return folder


def test_all_three_stages_leave_the_prior_frozen(pairs, clip, tmp_path, script, capsys):
    one, two, three = (tmp_path / name for name in ("prior", "spatial", "temporal"))
    script(prior, pairs, clip, "-o", one, "--steps", 2, "--samples", 1, *SMALL, "--size", 16, "--align", 0)
    common = "--pairs", pairs, "--steps", 2, *SMALL
    script(
        spatial, *common, "--prior", one / "prior.safetensors", "--air", pairs / "reference", "--batch", 8, "-o", two
    )
    script(temporal, *common, "--clips", clip, "--flow", "dis", "--weights", two, "-o", three)
    trained = load_file(one / "prior.safetensors")
    first, second = (UnDIVE.from_pretrained(folder, device="cpu") for folder in (two, three))
    for key, value in second.prior.state_dict().items():
        assert value.equal(trained[f"encoder.{key}"].half().float())
    assert not first.grid.out.weight.equal(second.grid.out.weight)
    assert (one / "samples.png").exists() and (three / "sheet.png").exists()
    assert float(list(csv.DictReader((three / "log.csv").open()))[-1]["temporal"]) > 0

    script(evaluate, "--weights", three, "--pairs", pairs, "--clips", clip, "--flow", "dis")
    scores, steadiness = map(json.loads, capsys.readouterr().out.splitlines())
    raws, references = (sorted(pairs.glob(f"{side}/*")) for side in ("raw", "reference"))
    results = [undive.enhance(Image.open(path).resize((256, 256)), model=second) for path in raws]
    expected = [psnr(a, Image.open(path).resize((256, 256))) for a, path in zip(results, references, strict=True)]
    assert scores["psnr"] == pytest.approx(np.mean(expected), abs=0.02)
    frames = tensor([undive.enhance(frame, model=second) for frame in read(clip)])
    assert 0 < steadiness["warping_error"] < 0.6 * 255 * frames.diff(dim=0).abs().mean()  # the flow explains the pan


def test_the_paper_preset_trains_the_authors_network(pairs, tmp_path, script):
    script(
        spatial, "--preset", "paper", "--pairs", pairs, "--no-prior", "-o", tmp_path, "--steps", 1, *SMALL, "--batch", 1
    )
    assert UnDIVE.from_pretrained(tmp_path).head is None


def test_fine_tuning_learns_a_look(pairs, tmp_path, script, capsys):
    script(finetune, "--pairs", pairs, "-o", tmp_path, "--steps", 25, *SMALL, "--stride", 2)
    before, after = (float(line.split()[1]) for line in capsys.readouterr().out.splitlines()[:2])
    assert after > before + 1 and "lsui/val" not in (tmp_path / "README.md").read_text()
    assert undive.enhance(reef(), weights=tmp_path)[..., 2].mean() < 0.9 * undive.enhance(reef())[..., 2].mean()
    with pytest.raises(ValueError, match="another lr"):
        script(finetune, "--pairs", pairs, "-o", tmp_path, *SMALL, "--stride", 2, "--lr", 0.1)


def test_a_killed_run_resumes_to_the_same_weights(pairs, tmp_path, script, monkeypatch):
    arguments = "--pairs", pairs, "--steps", 4, "--save-every", 2, *SMALL, "-o"
    script(finetune, *arguments, tmp_path / "whole")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(loop, "save_sheet", lambda *_: sys.exit())
        script(finetune, *arguments, tmp_path / "killed")
    state = torch.load(tmp_path / "killed/checkpoint.pt")
    assert (state["format"], len(state["log"])) == (2, 2)
    script(finetune, *arguments, tmp_path / "killed")
    whole, resumed = (load_file(tmp_path / name / "model.safetensors") for name in ("whole", "killed"))
    assert all(value.equal(resumed[key]) for key, value in whole.items())


def test_two_processes_train_as_one_does(pairs, tmp_path, script):
    arguments = "--pairs", pairs, "--steps", 3, *SMALL, "-o"
    launcher = (
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    )
    out = python(*launcher, ROOT / "train/finetune.py", *arguments, tmp_path / "two", timeout=200)
    script(finetune, *arguments, tmp_path / "one")
    one, two = (undive.enhance(reef(), weights=tmp_path / name).astype(int) for name in ("one", "two"))
    assert out.count("after:") == 1 and np.abs(one - two).mean() < 0.1 * np.abs(one - undive.enhance(reef())).mean()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.parametrize(
    ("raw", "reference", "name"),
    [
        ("raw/Reef.JPG", "reference/reef.png", "reef"),
        ("raw-890/1_img_.png", "reference-890/1_img_.png", "1_img_"),
        ("raw/turtle/0001.jpg", "ref/turtle/0001.jpg", "turtle"),
        ("frames/turtle/0001.png", "gt/turtle/0001.png", "turtle"),
        ("raw/frames/Reef.jpg", "ref/frames/Reef.jpg", "frames"),
        ("turtle/raw/0001.jpg", "turtle/GT/0001.jpg", "turtle"),
    ],
)
def test_layouts(raw, reference, name, tmp_path, capsys):
    for path, picture in (raw, reef()), (reference, reef() // 2), ("raw/alone.png", reef()):
        save(tmp_path / path, picture)
    (pair,) = data.pairs(tmp_path, None)
    assert pair.name == name and np.mean(pair.raw()) > 1.9 * np.mean(pair.reference())
    assert "alone.png" in capsys.readouterr().err


def test_frames_of_one_clip_are_held_out_together(tmp_path):
    for name in "raw/a.mp4", "raw/b.mp4", "reference/a.mkv", "reference/b.mov":
        make_clip(tmp_path / name)
    kept, held = finetune.hold_out(data.pairs(tmp_path, None), 0.2, 0)
    assert len(kept) == len(held) == 20 and kept[0].name != held[0].name


def test_crops_for_the_prior_avoid_empty_water():
    picture = Image.fromarray(np.hstack([reef(), 0 * reef() + 90]))
    chosen = [
        prior.uniform_crop([picture.copy], None, 32, np.random.default_rng(seed))["picture"] for seed in range(40)
    ]
    assert ((torch.stack(chosen) * 255).round() == 90).float().mean() < 0.4


def test_the_noise_schedule_is_the_authors():
    assert prior.Diffusion().signal[[0, 99, 499, 999]].flatten() == pytest.approx(
        [0.9999, 0.9717, 0.33319, 7.334e-4], rel=1e-3
    )


def test_spatial_losses():
    picture, (red, green) = tensor(reef()), torch.eye(3)[:2].view(2, 1, 3, 1, 1)
    assert losses.reconstruction(picture, picture) < 1e-5 < losses.reconstruction(picture, picture.flip(3))
    assert losses.colour(red, green).item() == pytest.approx(np.pi / 2, abs=0.03)
    edge = 0.2 + 0.6 * (torch.arange(8) > 3).expand(1, 3, 8, 8)
    assert 100 * losses.smoothness(edge, edge) < losses.smoothness(edge, edge.mT)


def test_the_temporal_loss_uses_a_true_flow_each_way():
    first, flows = tensor(reef()), []
    second, shade = first.roll(4, 3), torch.linspace(0, 1, 160)

    def flow(a, b):
        flows.append(dis(a, b))
        return flows[0]

    assert losses.temporal(lambda frames: 0.5 * frames, first, second, flow) < 1e-6
    assert flows[0][:, 0, 50:].flatten(1).median(1).values == pytest.approx([-4, 4], abs=0.3)
    assert losses.temporal(lambda frames: shade * frames, first, second, dis) > 1e-3


def test_no_flow_moves_nothing_in_bfloat16():
    picture = tensor(reef(size=(512, 96)))
    with torch.autocast("cpu"):
        assert (warp(picture, torch.zeros(1, 2, 96, 512, dtype=torch.bfloat16)) - picture).abs().max() < 1e-4


@pytest.mark.parametrize(("native", "precision"), [(True, "bf16"), (False, "no")])
def test_precision_follows_the_hardware(native, precision, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert loop.best_precision() == precision


def test_a_run_of_format_1_resumes_with_its_own_model_and_recipe(pairs, tmp_path, script):
    old = UnDIVE(**PLAIN_CONFIG)
    optimizer = torch.optim.AdamW([p for p in old.parameters() if p.requires_grad], fused=True)
    state = {"model": {f"model.{key}": value for key, value in old.state_dict().items()}, "log": [{"step": 1}]}
    torch.save(state | {"optimizer": optimizer.state_dict(), "format": 1}, tmp_path / "checkpoint.pt")
    record = {"pairs": str([pairs]), "preset": "quick", "batch": "2", "lr": "0.0005", "size": "48", "stride": "6"}
    (tmp_path / "run.json").write_text(json.dumps(record | {"unevenness": "10.0", "glare": "0.0", "augment": "True"}))
    script(finetune, "--pairs", pairs, "-o", tmp_path, "--steps", 2, "--precision", "no")
    resumed, last = UnDIVE.from_pretrained(tmp_path), torch.load(tmp_path / "checkpoint.pt")["log"][-1]
    assert resumed.nearness is None and resumed.prior.stem.weight.equal(old.prior.stem.weight.half().float())
    assert last["step"] == 2 and "unevenness" in last and "framing" not in last

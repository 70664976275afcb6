"""The kernel against the torch definition, which is also what runs on a GPU."""

import inspect
import zlib

import av
import numba
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from support import difference, read, reef
from undive import UnDIVE, enhance_video
from undive.analysis.analyser import Analyser
from undive.analysis.correction import Correction, Grade
from undive.media import colour
from undive.media.planes import Planes
from undive.options import Look
from undive.render import device as on_device
from undive.render import kernel, lanes
from undive.render.device import views, with_torch
from undive.render.frames import render_planes
from undive.render.thumbnail import thumbnail
from undive.tensors import area_means
from undive.weights.convert import PLAIN_CONFIG

SIZES = [
    (1, 1),
    (1, 37),
    (29, 1),
    (2, 2),
    (36, 301),
    (701, 583),
    *np.random.default_rng(0).integers(3, 200, (1, 2)).tolist(),
]
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=[pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]),
]


def moved(fields, device):
    values = (moved(v, device) if isinstance(v, tuple) else v.to(device) if torch.is_tensor(v) else v for v in fields)
    return type(fields)(*values)


@pytest.fixture(scope="module", params=["format 1", "soft", "graded"])
def correction(request):
    """A model and a correction in which every weight matters."""
    torch.manual_seed(0)
    model = UnDIVE(**PLAIN_CONFIG if request.param == "format 1" else {}).requires_grad_(False)
    model.guide.out.weight += 0.7 * torch.randn_like(model.guide.out.weight)
    grid = 0.15 * torch.randn(1, 12, model.config.bins, 16, 16) + 0.8 * (torch.arange(12) >= 9).view(12, 1, 1, 1)
    matrix, backscatter = 1.3 * torch.eye(3) + 0.2 * torch.randn(1, 3, 3), 0.2 * torch.rand(1, 3, 9, 7)
    found = Correction(matrix, backscatter, grid, torch.tensor([0.9]), strength=0.8)
    if request.param == "graded":
        grade = Grade(0.7 + torch.rand(1, 3), 1.3, torch.tensor([[-8.0, 2, 6]]), torch.rand(1, 1, 4, 5))
        found = found._replace(red_limit=torch.tensor([5.0]), contrast=0.5 * torch.rand(1, 1, 6, 11), grade=grade)
    return model, found


@pytest.fixture(params=DEVICES)
def wild(request, correction, monkeypatch):
    monkeypatch.setattr(on_device, "BAND_PIXELS", 5000)  # so that most sizes take several bands
    return *correction, torch.device(request.param)


def both(source, wild):
    model, correction, device = wild
    results = [source._replace(arrays=tuple(np.zeros_like(array) for array in source.arrays)) for _ in range(2)]
    fast, definition = (r._replace(arrays=r.arrays[:1] * 3) if r.packed else r for r in results)
    render_planes(source, fast, correction, model.cpu(), threads=2)
    with_torch(source, definition, moved(correction, device), model.to(device))
    assert difference(fast.arrays[0], source.arrays[0]).max() > 0
    return max(difference(a, b).max() for a, b in zip(views(fast), views(definition), strict=True))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("kind", "peak", "tolerance"), [(np.uint8, 255, 1), (np.uint16, 65535, 30), (np.float32, 1, 5e-4)]
)
def test_rgb(size, kind, peak, tolerance, wild):
    pixels = (np.random.default_rng(1).random((*size, 3)) * peak).astype(kind)
    assert both(Planes.rgb(pixels), wild) <= tolerance


@pytest.mark.parametrize("size", [size for size in SIZES if size[0] < 700])
@pytest.mark.parametrize(
    ("layout", "transfer"),
    [
        ("yuv420p", 1),
        ("yuvj422p", 1),
        ("yuv410p", 1),
        ("gbrp", 1),
        ("yuv420p10le", colour.HLG),
        ("yuv444p12le", colour.PQ),
    ],
)
def test_video(size, layout, transfer, wild):
    frame, rng = av.VideoFrame(size[1], size[0], layout), np.random.default_rng(2)
    frame.color_trc, levels = transfer, 2 ** colour.depth(frame.format)
    for place, array in enumerate(colour.arrays(frame)):
        array[:] = rng.uniform(*((0.4, 0.6) if place else (0.2, 0.7)), array.shape) * levels
    source = colour.planes(frame)._replace(interlaced="420" in layout and size[0] % 4 == 0)
    assert both(source, wild) <= levels / 256


@torch.no_grad()
def test_sharing_the_guide_among_four_pixels_hardly_shows(model):
    halved = colour.planes(av.VideoFrame.from_ndarray(reef(), "rgb24").reformat(format="yuv420p"))
    luma, *chroma = (view.copy() for view in views(halved))
    whole = halved._replace(arrays=(luma, *(plane.repeat(2, 0).repeat(2, 1) for plane in chroma)), chroma=(1, 1))
    correction = Analyser(model, Look()).correct(thumbnail(whole, 128))
    for planes in halved, whole:
        render_planes(planes, planes, correction, model, threads=1)
    assert difference(views(halved)[0], luma).mean() < 0.5


def test_the_kernels_file_changes_with_what_it_is_built_from():
    """Otherwise numba would go on using the machine code that it cached before the change."""
    constants = {name: value for name, value in vars(kernel).items() if name.isupper() and np.size(value) <= 3}
    numbers = [np.ravel(value).tolist() for name, value in constants.items() if name != "LANES"]
    checksum = zlib.crc32((inspect.getsource(lanes) + str(numbers)).encode())
    assert f"{checksum:08x}" in kernel.__doc__


def test_the_callers_own_numba_code_is_not_disturbed():
    theirs = numba.njit(lambda values: max(1, 2, 3) + min(values) * min(4, 5.0) + (values / 2).sum())
    assert theirs(np.array([1.0, 3.0])) == 9


def test_fields_do_not_share_chroma(wild):
    rng, meaning = np.random.default_rng(3), colour.encoding(8, 1, False, 1, 1)
    arrays = tuple(rng.integers(90, 160, shape, np.uint8) for shape in ((8, 8), (4, 4), (4, 4)))
    outputs = []
    for _ in range(2):
        planes = Planes(tuple(array.copy() for array in arrays), 8, 8, meaning, (2, 2), interlaced=True)
        render_planes(planes, planes, wild[1], wild[0].cpu(), threads=1)
        outputs.append(planes.arrays)
        for array in arrays:
            array[1::2] += 20
    assert all((a[::2] == b[::2]).all() and (a[1::2] != b[1::2]).any() for a, b in zip(*outputs, strict=True))


@pytest.mark.parametrize("size", SIZES)
def test_the_thumbnail_is_the_one_that_training_sees(size):
    pixels = np.random.default_rng(4).random((3, *size), np.float32)
    expected = F.adaptive_avg_pool2d(torch.from_numpy(pixels)[None], 128)
    torch.testing.assert_close(area_means(torch.from_numpy(pixels)[None], 128), expected)
    for planes in Planes.rgb(pixels, channels_first=True), Planes.rgb(pixels.transpose(1, 2, 0).copy()):
        torch.testing.assert_close(thumbnail(planes, 128), expected)


@pytest.mark.parametrize("device", DEVICES[1:])
def test_a_gpu_gives_the_cpus_video(device, clip, tmp_path):
    options = {"codec": "ffv1", "dehaze": 0.3}
    results = [read(enhance_video(clip, tmp_path / f"{name}.mkv", device=name, **options)) for name in ("cpu", device)]
    assert difference(*results).mean() < 1


@pytest.mark.parametrize("device", DEVICES)
def test_the_model_agrees_with_itself(device, model):
    torch.manual_seed(0)
    batch = F.interpolate(
        torch.rand(2, 3, 5, 5) * torch.tensor([0.3, 0.7, 0.8]).view(3, 1, 1), (67, 131), mode="bilinear"
    )
    differentiable = UnDIVE.from_pretrained(device=device)(batch, strength=0.9)
    with torch.no_grad():
        fast = model(batch, strength=0.9)
    assert differentiable.requires_grad and differentiable.device == batch.device
    assert (differentiable - fast).abs().max() < 1 / 255

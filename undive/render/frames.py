"""Rendering stored pixels: through the kernel on the CPU, and through the torch definition on any other device."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..analysis.analyser import Analyser
from ..analysis.correction import Correction, illumination_limits, restore
from ..media.planes import CURVE_KNOTS, CURVE_STEPS, LUMINANCE, Encoding, Planes, read_only
from ..nets.enhancer import Networks
from ..tensors import transform
from .thumbnail import thumbnail

BAND_PIXELS = 200_000  # less work than this is not worth a thread


@torch.no_grad()
def render_planes(
    source: Planes, target: Planes, correction: Correction, networks: Networks, strength: float, threads: int
) -> None:
    """Apply a correction to one stored picture. `target` may be `source`."""
    if networks.device.type == "cpu":
        with_kernel(source, target, correction, networks, strength, threads)
    else:
        with_torch(source, target, lambda frames: restore(frames, correction, networks, strength)[0], networks.device)


@torch.no_grad()
def enhance_planes(source: Planes, target: Planes, analyser: Analyser) -> None:
    """Analyse and render one stored picture as a still."""
    correction = analyser.correct(thumbnail(source, analyser.size).to(analyser.device))
    render_planes(source, target, correction, analyser.networks, analyser.look.strength, torch.get_num_threads())


@lru_cache(16)
def columns(width: int, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's blocks as (first pixel, grid cell), and how far through its cell each pixel is."""
    from .kernel import BLOCK

    place = np.maximum((np.arange(width) + 0.5) * cells / width - 0.5, 0)
    edges = np.searchsorted(place, np.arange(cells + 1))
    blocks = [(x, cell) for cell in range(cells) for x in range(edges[cell], edges[cell + 1], BLOCK)]
    return np.array(blocks), np.pad(place % 1, (0, -width % 16 + BLOCK)).astype(np.float32)


def with_kernel(
    source: Planes, target: Planes, correction: Correction, networks: Networks, strength: float, threads: int
) -> None:
    from . import kernel

    def array(tensor: Tensor) -> np.ndarray:
        return np.ascontiguousarray(tensor.numpy())

    blocks, fx = columns(source.width, correction.grid.shape[-1])
    backscatter = F.interpolate(correction.backscatter[0], source.width, mode="linear")
    least, most = illumination_limits(networks)
    recipe = kernel.Recipe(
        matrix=array(correction.matrix[0]),
        backscatter=array(F.pad(backscatter, (0, len(fx) - source.width)).transpose(0, 1)),
        grid=array(correction.grid[0].permute(2, 3, 1, 0).flatten(2)),
        guide=array(networks.guide.flatten()),
        blocks=blocks,
        fx=fx,
        least=np.float32(least),
        most=np.float32(most),
        brightness=np.float32(correction.brightness.item()),
        strength=np.float32(strength),
    )
    layout = kernel.Layout(source.width, source.height, *source.chroma, source.interlaced, source.packed)
    inputs, rows = tuple(map(read_only, source.arrays)), len(source.arrays[1])
    bands = max(min(threads, source.width * source.height // BAND_PIXELS), 1)

    def run(band: int) -> None:
        first, last = band * rows // bands, (band + 1) * rows // bands
        kernel.render_band(inputs, target.arrays, layout, source.encoding, recipe, first, last)

    with ThreadPoolExecutor(bands) as pool:
        others = pool.map(run, range(1, bands))
        run(0)
        list(others)


def views(planes: Planes) -> list[np.ndarray]:
    """The three channels, each without its padding."""
    if planes.packed:
        return [planes.arrays[0][:, c::3] for c in range(3)]
    widths = planes.width, *[-(-planes.width // planes.chroma[0])] * 2
    return [array[:, :width] for array, width in zip(planes.arrays, widths, strict=True)]


def through_hdr(signal: Tensor, encoding: Encoding, enhance: Callable[[Tensor], Tensor]) -> Tensor:
    """Enhance the part of the light that SDR can hold, and leave the rest as it is."""
    curves, gamut = signal.new_tensor(encoding.curves), signal.new_tensor(encoding.gamut)
    weights = signal.new_tensor(LUMINANCE).view(3, 1, 1)

    def curve(index: int, x: Tensor) -> Tensor:
        x = x.clamp(CURVE_KNOTS[0], CURVE_KNOTS[-2])
        intercept, slope = curves[index, (x.view(torch.int32) >> 16) - CURVE_STEPS.start].unbind(-1)
        return intercept + slope * x

    light = curve(0, signal.clamp(0, 1))
    light = light * curve(1, (light * weights).sum(1))
    sdr = curve(2, transform(gamut[0], light).clamp(0, 1))
    light = (light + transform(gamut[1], curve(3, enhance(sdr)) - curve(3, sdr))).clamp(min=0)
    return curve(5, light * curve(4, (light * weights).sum(1))) + signal - signal.clamp(0, 1)


def with_torch(source: Planes, target: Planes, enhance: Callable[[Tensor], Tensor], device: torch.device) -> None:
    """Move the pixels to `device` as they are stored, convert and `enhance` them there, and bring them back."""
    (across, down), height, width = source.chroma, source.height, source.width
    stored = []
    for view in views(source):
        staged = torch.empty(view.shape, dtype=getattr(torch, view.dtype.name), pin_memory=device.type == "cuda")
        staged.numpy()[:] = view
        stored.append(staged.to(device, non_blocking=True).float())
    y = torch.arange(height, device=device)
    shared = y // 4 * 2 + y % 2 if source.interlaced else y // down
    chroma = torch.stack(stored[1:])[:, shared].repeat_interleave(across, 2)[..., :width]

    inward, outward = chroma.new_tensor(source.encoding.matrices)
    signal = transform(inward[:, :3], torch.cat([stored[0][None], chroma])[None]) + inward[:, 3, None, None]
    signal = through_hdr(signal, source.encoding, enhance) if len(source.encoding.curves) else enhance(signal)
    values = transform(outward[:, :3], signal)[0] + outward[:, 3, None, None]

    chroma = values[1:, shared.argsort(stable=True)]
    for view, plane in zip(
        views(target), (values[0], *F.avg_pool2d(chroma, (down, across), ceil_mode=True)), strict=True
    ):
        plane = plane.round() if source.encoding.peak > 1 else plane
        view[:] = plane.clamp(0, source.encoding.peak).to(staged.dtype).cpu().numpy()

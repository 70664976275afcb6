"""Rendering stored pixels: through the kernel on the CPU, and through the torch definition on any other device."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .correction import Correction, transform
from .planes import CURVE_KNOTS, CURVE_STEPS, Encoding, Planes

BAND_PIXELS = 200_000  # less work than this is not worth a thread


def read_only(array: np.ndarray) -> np.ndarray:
    """numba compiles again for a read-only array, so it is only ever given those to read."""
    view = array.view()
    view.flags.writeable = False
    return view


def thumbnail(planes: Planes, height: int, width: int | None = None) -> Tensor:
    """Area means as SDR RGB in [0, 1]: (1, 3, height, width or height), on the CPU."""
    from . import kernel

    means = np.empty((3, height, width or height), np.float32)
    if planes.packed:
        kernel.shrink(read_only(planes.arrays[0]), planes.width, 3, means)
    else:
        for c, across in enumerate((1, planes.chroma[0], planes.chroma[0])):
            kernel.shrink(read_only(planes.arrays[c]), -(-planes.width // across), 1, means[c : c + 1])
    matrices, _, curves, gamut = planes.encoding
    rows = means.reshape(3, -1)
    kernel.affine(matrices[0], rows)
    if len(curves):
        kernel.hdr_to_sdr(curves, gamut[0], rows, np.empty_like(rows), rows)
    return torch.from_numpy(means.clip(0, 1))[None]


def picture(planes: Planes, longest: int | None = None) -> Tensor:
    """The same in the picture's own proportions, with no side past `longest`."""
    scale = min(longest / max(planes.width, planes.height), 1) if longest else 1
    return thumbnail(planes, max(round(planes.height * scale), 1), max(round(planes.width * scale), 1))


def to_bytes(picture: Tensor) -> np.ndarray:
    """(3, H, W) in [0, 1] -> (H, W, 3) uint8."""
    return (255 * picture.clamp(0, 1)).round().byte().permute(1, 2, 0).cpu().numpy()


@lru_cache(16)
def columns(width: int, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's blocks as (first pixel, grid cell), and how far through its cell each pixel is."""
    from .kernel import BLOCK

    place = np.maximum((np.arange(width) + 0.5) * cells / width - 0.5, 0)
    edges = np.searchsorted(place, np.arange(cells + 1))
    blocks = [(x, cell) for cell in range(cells) for x in range(edges[cell], edges[cell + 1], BLOCK)]
    return np.array(blocks), np.pad(place % 1, (0, -width % 16 + BLOCK)).astype(np.float32)


def with_kernel(
    source: Planes, target: Planes, correction: Correction, guide: Tensor, settings: tuple[float, ...], threads: int
) -> None:
    """`settings` are the illumination's two limits and the strength."""
    from . import kernel

    blocks, fx = columns(source.width, correction.grid.shape[-1])
    backscatter = F.interpolate(correction.backscatter[0], source.width, mode="linear")
    backscatter = F.pad(backscatter, (0, len(fx) - source.width)).transpose(0, 1)
    tensors = correction.matrix[0], backscatter, correction.grid[0].permute(2, 3, 1, 0).flatten(2), guide
    numbers = np.array([*settings[:2], correction.brightness.item(), settings[2]], np.float32)
    arrays = (*(np.ascontiguousarray(tensor.numpy()) for tensor in tensors), numbers)
    layout = (source.width, source.height, *source.chroma, source.interlaced, source.packed)
    inputs, rows = tuple(map(read_only, source.arrays)), len(source.arrays[1])
    bands = max(min(threads, source.width * source.height // BAND_PIXELS), 1)

    def run(band: int) -> None:
        span = band * rows // bands, (band + 1) * rows // bands
        kernel.render(inputs, target.arrays, layout, span, tuple(source.encoding), arrays, (blocks, fx))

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
    curves, gamut = (signal.new_tensor(array) for array in encoding[2:])
    weights = signal.new_tensor([0.2627, 0.6780, 0.0593]).view(3, 1, 1)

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

"""Rendering through the torch definition, as a GPU does. It goes a band of rows at a time, to bound its memory."""

import threading
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..analysis.correction import Correction, places, restore
from ..media.planes import CURVE_KNOTS, CURVE_STEPS, FAINT_CHANNEL, IN_GAMUT, LUMINANCE, Encoding, Planes
from ..nets.enhancer import Networks
from ..tensors import transform

BAND_PIXELS = 1920 * 1088  # each takes about 300 bytes while it is rendered
ONE_BAND = threading.Lock()  # a folder's photos are enhanced on several threads


def bands(height: int, width: int) -> list[slice]:
    """In multiples of four rows, so that rows which share chroma stay together."""
    rows = max(BAND_PIXELS // width // 4, 1) * 4
    return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]


def restore_in_bands(frames: Tensor, correction: Correction, networks: Networks) -> Tensor:
    result, (count, _, height, width) = torch.empty_like(frames), frames.shape
    for rows in bands(height, count * width):
        band = frames[:, :, rows]
        result[:, :, rows] = restore(band, correction, networks, places(band, rows.start, height))[0]
    return result


def views(planes: Planes) -> list[np.ndarray]:
    """The three channels, each without its padding."""
    if planes.packed:
        return [planes.arrays[0][:, c::3] for c in range(3)]
    widths = planes.width, planes.patches, planes.patches
    return [array[:, :width] for array, width in zip(planes.arrays, widths, strict=True)]


def through_hdr(signal: Tensor, encoding: Encoding, enhance: Callable[[Tensor], Tensor]) -> Tensor:
    """Enhance the light as SDR. A highlight is dimmed to white for that, and brightened as much again afterwards."""
    curves, gamut = signal.new_tensor(encoding.curves), signal.new_tensor(encoding.gamut)
    weights = signal.new_tensor(LUMINANCE).view(3, 1, 1)

    def curve(index: int, x: Tensor) -> Tensor:
        x = x.clamp(CURVE_KNOTS[0], CURVE_KNOTS[-2])
        intercept, slope = curves[index, (x.view(torch.int32) >> 16) - CURVE_STEPS.start].unbind(-1)
        return intercept + slope * x

    light = curve(0, signal.clamp(0, 1))
    light = light * curve(1, (light * weights).sum(1))
    narrow = transform(gamut[0], light)
    excess = narrow.amax(1).clamp(min=1)
    trusted = (narrow / (FAINT_CHANNEL * narrow.amax(1) + 1e-12)).clamp(0, 1)
    sdr = curve(2, trusted * narrow / excess)
    result = enhance(sdr)
    change = excess * (curve(3, result) - curve(3, sdr)) - narrow.clamp(max=0) * (result / IN_GAMUT).clamp(0, 1) ** 2
    light = (light + transform(gamut[1], change)).clamp(min=0)
    return curve(5, light * curve(4, (light * weights).sum(1))) + signal - signal.clamp(0, 1)


def on_device(view: np.ndarray, device: torch.device) -> Tensor:
    """The pixels travel as they are stored, and become floats there."""
    staged = torch.empty(view.shape, dtype=getattr(torch, view.dtype.name), pin_memory=device.type == "cuda")
    staged.numpy()[:] = view
    return staged.to(device, non_blocking=True).float()


def render_rows(source: Planes, target: Planes, correction: Correction, networks: Networks, rows: slice) -> None:
    (across, down), encoding = source.chroma, source.encoding
    chroma_rows = slice(rows.start // down, -(-rows.stop // down))
    parts = rows, chroma_rows, chroma_rows
    stored = [on_device(view[part], networks.device) for view, part in zip(views(source), parts, strict=True)]
    y = torch.arange(len(stored[0]), device=networks.device)
    patch_row = y // 4 * 2 + y % 2 if source.interlaced else y // down

    def per_pixel(patches: Tensor) -> Tensor:
        return patches[:, :, patch_row].repeat_interleave(across, 3)[..., : source.width]

    def per_patch(pixels: Tensor) -> Tensor:
        """Means. At the right and the bottom, the last pixel fills any patch that is not whole."""
        in_order, missing = pixels[:, :, patch_row.argsort(stable=True)], (0, -source.width % across, 0, -len(y) % down)
        whole = F.pad(in_order, missing, "replicate")
        return F.avg_pool2d(whole, (down, across))

    def shared(pixels: Tensor) -> Tensor:
        return pixels if across == down == 1 else per_pixel(per_patch(pixels))

    def enhance(band: Tensor) -> Tensor:
        where = shared(places(band, rows.start, source.height).movedim(3, 1)).movedim(1, 3)
        return restore(band, correction, networks, where, shared)[0]

    chroma = per_pixel(torch.stack(stored[1:])[None])[0]
    inward, outward = chroma.new_tensor(encoding.matrices)
    signal = transform(inward[:, :3], torch.cat([stored[0][None], chroma])[None]) + inward[:, 3, None, None]
    signal = through_hdr(signal, encoding, enhance) if len(encoding.curves) else enhance(signal)
    values = transform(outward[:, :3], signal)[0] + outward[:, 3, None, None]

    chroma = per_patch(values[None, 1:])[0]
    for view, part, plane in zip(views(target), parts, (values[0], *chroma), strict=True):
        plane = plane.round() if encoding.peak > 1 else plane
        view[part] = plane.clamp(0, encoding.peak).to(getattr(torch, view.dtype.name)).cpu().numpy()


def with_torch(source: Planes, target: Planes, correction: Correction, networks: Networks) -> None:
    for rows in bands(source.height, source.width):
        with ONE_BAND:
            render_rows(source, target, correction, networks, rows)

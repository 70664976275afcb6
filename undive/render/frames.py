"""Applying a correction to stored pixels: through the kernel on the CPU, and through torch on any other device."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ..analysis.analyser import Analyser
from ..analysis.correction import Correction, illumination_limits
from ..media.planes import Planes, read_only
from ..nets.enhancer import Networks
from .device import with_torch
from .rows import padded_rows
from .thumbnail import thumbnail

BAND_PIXELS = 200_000  # less work than this is not worth a thread
AFFINE_ORDER = np.array([[0, 1, 2, 9], [3, 4, 5, 10], [6, 7, 8, 11]])  # of the grid's coefficients


@torch.inference_mode()
def render_planes(source: Planes, target: Planes, correction: Correction, networks: Networks, threads: int) -> None:
    """Apply a correction to one stored picture. `target` may be `source`."""
    if networks.device.type == "cpu":
        with_kernel(source, target, correction, networks, threads)
    else:
        with_torch(source, target, correction, networks)


@torch.inference_mode()
def enhance_planes(source: Planes, target: Planes, analyser: Analyser) -> None:
    """Analyse and render one stored picture as a still."""
    analyser = replace(analyser, orientation=source.orientation)
    correction = analyser.correct(thumbnail(source, analyser.size).to(analyser.networks.device))
    render_planes(source, target, correction, analyser.networks, torch.get_num_threads())


@lru_cache(16)
def columns(width: int, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The first pixel after each cell's centre, and how far toward the next centre each pixel of a padded row is."""
    place = np.maximum((np.arange(width) + 0.5) * cells / width - 0.5, 0)
    fx = padded_rows(width=width)
    fx[:width] = place % 1
    return np.searchsorted(place, np.arange(cells + 1)), fx


def array(tensor: Tensor) -> np.ndarray:
    return np.array(tensor.numpy(), np.float32, order="C")


def widened(maps: Tensor | None, width: int) -> np.ndarray:
    """(1, C, h, w) -> (h, C, padded width), or no rows at all."""
    from . import kernel

    if maps is None:
        return np.empty((0, 0, 0), np.float32)
    _, channels, rows, cells = maps.shape
    wide = padded_rows(rows, channels, width=width)
    kernel.widen(array(maps)[0], *columns(width, cells), wide)
    return wide


def with_slopes(grid: Tensor) -> np.ndarray:
    """(1, 12, bins, h, w) -> (h, w, bins, 2, 3, 4): each cell's affine maps, and their change up to the next."""
    maps = grid.numpy()[0, AFFINE_ORDER].transpose(3, 4, 2, 0, 1)
    both = np.zeros((*maps.shape[:3], 2, 3, 4), np.float32)
    both[:, :, :, 0] = maps
    both[:, :-1, :, 1] = both[:, 1:, :, 0] - both[:, :-1, :, 0]
    return both


def with_kernel(source: Planes, target: Planes, correction: Correction, networks: Networks, threads: int) -> None:
    from . import kernel

    edges, fx = columns(source.width, correction.grid.shape[-1])
    (least, most), grade = illumination_limits(networks), correction.grade
    recipe = kernel.Recipe(
        matrix=array(correction.matrix[0]),
        backscatter=widened(correction.backscatter, source.width),
        contrast=widened(correction.contrast, source.width),
        grid=with_slopes(correction.grid),
        edges=edges,
        fx=fx,
        guide=array(networks.guide.table()),
        guide_bias=np.float32(networks.guide.out.bias.item()),
        soft=networks.config.soft,
        least=np.float32(least),
        most=np.float32(most),
        red_limit=np.float32(0 if correction.red_limit is None else correction.red_limit.item()),
        gain=array(grade.gain[0]) if grade else np.ones(3, np.float32),
        saturation=np.float32(grade.saturation if grade else 1),
        water=array(grade.water[0]) if grade else np.zeros(3, np.float32),
        drain=widened(grade.drain if grade else None, source.width),
        brightness=np.float32(correction.brightness.item()),
        strength=np.float32(correction.strength),
    )
    layout = kernel.Layout(source.width, source.height, *source.chroma, source.interlaced)
    inputs, rows = tuple(map(read_only, source.arrays)), len(source.arrays[1])
    bands = max(min(threads, source.width * source.height // BAND_PIXELS), 1)

    render = kernel.render_packed if source.packed else kernel.render_planar

    def run(band: int) -> None:
        stored, light, rgb, direct, result, chroma, spare = padded_rows(7, 3, width=source.width)
        room = kernel.Rows(stored, light, rgb, direct, result, chroma, level=spare[0], cells=recipe.grid[0].copy())
        span = band * rows // bands, (band + 1) * rows // bands
        render(inputs, target.arrays, layout, source.encoding, recipe, room, span)

    with ThreadPoolExecutor(bands) as pool:
        others = pool.map(run, range(1, bands))
        run(0)
        list(others)

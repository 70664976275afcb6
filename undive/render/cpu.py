"""Rendering through the kernel: a correction laid out as it needs it, and bands of rows on threads."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from torch import Tensor

from ..analysis.correction import Correction, illumination_limits
from ..media.planes import Planes, read_only
from ..nets.enhancer import Networks
from . import kernel
from .rows import padded_rows

BAND_PIXELS = 200_000  # less work than this is not worth a thread
TERMS = np.array([[0, 3, 6], [1, 4, 7], [2, 5, 8], [9, 10, 11]])  # of the grid, in the order of `Rows.sliced`


@lru_cache(16)
def columns(width: int, across: int, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The first patch after each cell's centre, and how far toward the next centre each patch of a padded row is."""
    middles = np.pad(np.arange(width), (0, -width % across), "edge").reshape(-1, across).mean(1)
    place = np.maximum((middles + 0.5) * cells / width - 0.5, 0)
    fx = padded_rows(width=len(place))
    fx[: len(place)] = place % 1
    return np.searchsorted(place, np.arange(cells + 1)), fx


def array(tensor: Tensor) -> np.ndarray:
    return np.array(tensor.numpy(), np.float32, order="C")


def widened(maps: Tensor | None, planes: Planes) -> np.ndarray:
    """(1, C, h, w) -> (h, C, padded length), or no rows at all."""
    if maps is None:
        return np.empty((0, 0, 0), np.float32)
    _, channels, rows, cells = maps.shape
    wide = padded_rows(rows, channels, width=planes.patches)
    kernel.widen(array(maps)[0], *columns(planes.width, planes.chroma[0], cells), wide)
    return wide


def with_slopes(grid: Tensor) -> np.ndarray:
    """(1, 12, bins, h, w) -> (h, w, bins, 2, 4, 3): each cell's coefficients, and their change up to the next."""
    maps = grid.numpy()[0, TERMS].transpose(3, 4, 2, 0, 1)
    both = np.zeros((*maps.shape[:3], 2, 4, 3), np.float32)
    both[:, :, :, 0] = maps
    both[:, :-1, :, 1] = both[:, 1:, :, 0] - both[:, :-1, :, 0]
    return both


def new_rows(planes: Planes, cells: np.ndarray) -> kernel.Rows:
    pixels, width = planes.chroma[0] * planes.chroma[1], planes.patches
    stored, result = padded_rows(2, pixels + 2, width=width)
    light, rgb, direct = padded_rows(3, pixels, 3, width=width)
    level, sliced = padded_rows(width=width), padded_rows(4, 3, width=width)
    return kernel.Rows(stored, light, rgb, direct, level, cells, sliced, result)


def recipe_of(correction: Correction, networks: Networks, source: Planes) -> kernel.Recipe:
    edges, fx = columns(source.width, source.chroma[0], correction.grid.shape[-1])
    (least, most), grade = illumination_limits(networks), correction.grade
    return kernel.Recipe(
        matrix=array(correction.matrix[0]),
        backscatter=widened(correction.backscatter, source),
        contrast=widened(correction.contrast, source),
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
        drain=widened(grade.drain if grade else None, source),
        brightness=np.float32(correction.brightness.item()),
        strength=np.float32(correction.strength),
    )


def with_kernel(source: Planes, target: Planes, correction: Correction, networks: Networks, threads: int) -> None:
    recipe = recipe_of(correction, networks, source)
    layout = kernel.Layout(source.width, source.height, *source.chroma, source.interlaced)
    inputs, rows = tuple(map(read_only, source.arrays)), len(source.arrays[1])
    bands = max(min(threads, source.width * source.height // BAND_PIXELS), 1)
    render = kernel.render_packed if source.packed else kernel.render_planar

    def run(band: int) -> None:
        room = new_rows(source, recipe.grid[0].copy())
        span = band * rows // bands, (band + 1) * rows // bands
        render(inputs, target.arrays, layout, source.encoding, recipe, room, span)

    with ThreadPoolExecutor(bands) as pool:
        others = pool.map(run, range(1, bands))
        run(0)
        list(others)

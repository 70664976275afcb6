"""The CPU renderer: `correction.restore` and the colour conversion around it, in one pass over the pixels.

It works a row at a time in float32 scratch rows of shape (3, width + BLOCK). Every innermost loop runs along pixels
with scalar coefficients, so that LLVM turns it into SIMD. All jitted code is in this file, since numba's cache notices
changes only to the file that a function is in.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy import float32, ndarray, uint64

from ..analysis.correction import EPSILON
from ..media.planes import CURVE_KNOTS, CURVE_STEPS, LUMINANCE, Encoding
from ..nets.grid import BINS, COEFFICIENTS
from ..nets.guide import UNITS

BLOCK = 128  # pixels that share one search for the guide bins in use
ZERO, HALF, ONE = float32(0), float32(0.5), float32(1)
LEAST, REACH, FIRST_STEP = CURVE_KNOTS[0], CURVE_KNOTS[-2], CURVE_STEPS.start
Arrays = tuple[ndarray, ...]
CELL = BINS * COEFFICIENTS  # numbers in one cell of the grid
UNIT = 5  # numbers in one unit of the guide: red, green, blue, bias and output weight


class Layout(NamedTuple):
    """As in `Planes`."""

    width: int
    height: int
    across: int  # pixels that share a chroma sample
    down: int
    interlaced: bool
    packed: bool


class Recipe(NamedTuple):
    """One `Correction` and the model's constants, laid out for rows of one width."""

    matrix: ndarray  # (3, 3)
    backscatter: ndarray  # (rows, 3, padded width)
    grid: ndarray  # (rows, columns, CELL)
    guide: ndarray  # from `Guide.flatten`
    blocks: ndarray  # (n, 2): each block's first pixel and grid column
    fx: ndarray  # (padded width,): how far through its grid column each pixel is
    least: float32  # the illumination's limits
    most: float32
    brightness: float32
    strength: float32


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    compiled = njit(nogil=True, fastmath=True, error_model="numpy", no_cfunc_wrapper=True)(function)  # type: ignore[call-overload]
    try:
        compiled.enable_caching()
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        pass
    return compiled


@jit
def unit(x: float32) -> float32:
    return min(max(x, ZERO), ONE)


@jit
def product(m: ndarray, c: int, r: float32, g: float32, b: float32) -> float32:
    return m[c, 0] * r + m[c, 1] * g + m[c, 2] * b


@jit
def between(index: int, count: int, cells: int) -> tuple[int, int, float32]:
    """The two cells on either side of pixel `index` of `count`, and how far it is from the first."""
    place = max((index + 0.5) * cells / count - 0.5, 0.0)
    return int(place), min(int(place) + 1, cells - 1), float32(place - int(place))


@jit
def affine(m: ndarray, rows: ndarray) -> None:
    r, g, b = rows[0], rows[1], rows[2]
    for x in range(len(r)):
        u, v, w = r[x], g[x], b[x]
        r[x], g[x], b[x] = (
            product(m, 0, u, v, w) + m[0, 3],
            product(m, 1, u, v, w) + m[1, 3],
            product(m, 2, u, v, w) + m[2, 3],
        )


@jit
def curve(lines: ndarray, values: ndarray, top: float32, result: ndarray) -> None:
    """Look up `values`, clipped to `top`, in one of an `Encoding`'s curves."""
    clipped = np.empty(len(values), np.float32)
    for x in range(len(values)):
        clipped[x] = min(max(values[x], LEAST), top)
    bits, flat = clipped.view(np.uint32), lines.reshape(-1)
    for x in range(len(values)):
        at = uint64(2) * (uint64(bits[x] >> 16) - uint64(FIRST_STEP))
        result[x] = flat[at] + clipped[x] * flat[at + uint64(1)]


@jit
def scale_by_luminance(table: ndarray, light: ndarray, spare: ndarray) -> None:
    red, green, blue = float32(LUMINANCE[0]), float32(LUMINANCE[1]), float32(LUMINANCE[2])
    for x in range(len(spare)):
        spare[x] = red * light[0, x] + green * light[1, x] + blue * light[2, x]
    curve(table, spare, REACH, spare)
    for c in range(3):
        for x in range(len(spare)):
            light[c, x] *= spare[x]


@jit
def hdr_to_sdr(curves: ndarray, gamut: ndarray, signal: ndarray, light: ndarray, sdr: ndarray) -> None:
    """Reference white becomes 1. What lies above it, or outside BT.709, is remembered in `light`."""
    for c in range(3):
        curve(curves[0], signal[c], ONE, light[c])
    scale_by_luminance(curves[1], light, sdr[0])
    for c in range(3):
        for x in range(sdr.shape[1]):
            sdr[c, x] = product(gamut, c, light[0, x], light[1, x], light[2, x])
        curve(curves[2], sdr[c], ONE, sdr[c])


@jit
def sdr_to_hdr(curves: ndarray, gamut: ndarray, signal: ndarray, light: ndarray, sdr: ndarray, out: ndarray) -> None:
    """Add to `light` the change from `sdr` to `out`, and leave its signal in `out`."""
    for c in range(3):
        curve(curves[3], out[c], REACH, out[c])
        curve(curves[3], sdr[c], REACH, sdr[c])
    for c in range(3):
        for x in range(out.shape[1]):
            change = product(gamut, c, out[0, x] - sdr[0, x], out[1, x] - sdr[1, x], out[2, x] - sdr[2, x])
            light[c, x] = max(light[c, x] + change, ZERO)
    scale_by_luminance(curves[4], light, sdr[0])
    for c in range(3):
        curve(curves[5], light[c], REACH, out[c])
        for x in range(out.shape[1]):
            out[c, x] += signal[c, x] - unit(signal[c, x])


@jit
def direct_signal(rgb: ndarray, matrix: ndarray, above: ndarray, below: ndarray, fy: float32, direct: ndarray) -> None:
    """Equation 3, with the backscatter taken between two of its rows."""
    for c in range(3):
        for x in range(rgb.shape[1]):
            mixed = product(matrix, c, unit(rgb[0, x]), unit(rgb[1, x]), unit(rgb[2, x]))
            direct[c, x] = max(mixed - above[c, x] - fy * (below[c, x] - above[c, x]), ZERO)


@jit
def guide_bins(direct: ndarray, w: ndarray, z: ndarray) -> None:
    """Each pixel's place among the grid's bins, from 0."""
    for x in range(len(z)):
        r, g, b, logit = direct[0, x], direct[1, x], direct[2, x], w[UNITS * UNIT]
        for i in range(0, UNITS * UNIT, UNIT):
            logit += w[i + 4] * max(w[i] * r + w[i + 1] * g + w[i + 2] * b + w[i + 3], ZERO)
        # The sigmoid is a tanh, and that a Pade approximant. Beyond this range the bin is clamped anyway.
        t = min(max(HALF * logit, float32(-1.5)), float32(1.5))
        s = t * t
        tanh = t * (float32(945) + s * (float32(105) + s)) / (float32(945) + s * (float32(420) + float32(15) * s))
        z[x] = min(max(float32(BINS / 2 - 0.5) + float32(BINS / 2) * tanh, ZERO), float32(BINS - 1))


@jit
def coefficients(cells: ndarray, at: uint64, c: int, r: float32, g: float32, b: float32) -> float32:
    """Channel c of the affine map whose 12 coefficients start at `at`."""
    row = at + uint64(3 * c)
    return cells[row] * r + cells[row + uint64(1)] * g + cells[row + uint64(2)] * b + cells[at + uint64(9 + c)]


@jit
def illuminate(cells: ndarray, blocks: ndarray, fx: ndarray, z: ndarray, direct: ndarray, lit: ndarray) -> None:
    """Slice one row of the grid, flattened from `grid_row`, with tent weights over the bins in use.

    A block that overruns its cell writes pixels that the next block then writes again. Unsigned indices spare numba's
    test for negative ones, which would keep these loops scalar.
    """
    sums = np.empty(3 * BLOCK, np.float32)
    for block in range(len(blocks)):
        start, low, high = uint64(blocks[block, 0]), np.int32(BINS - 1), np.int32(0)
        for i in range(BLOCK):
            below = np.int32(z[start + uint64(i)])
            low, high = min(low, below), max(high, below)
            sums[i] = sums[BLOCK + i] = sums[2 * BLOCK + i] = ZERO
        for level in range(max(int(low), 0), min(int(high) + 2, BINS)):
            value = uint64(2 * CELL * blocks[block, 1] + COEFFICIENTS * level)
            slope = value + uint64(CELL)
            for i in range(BLOCK):
                x = start + uint64(i)
                r, g, b, f = direct[0, x], direct[1, x], direct[2, x], fx[x]
                weight = max(ONE - abs(z[x] - float32(level)), ZERO)
                red = coefficients(cells, value, 0, r, g, b) + f * coefficients(cells, slope, 0, r, g, b)
                green = coefficients(cells, value, 1, r, g, b) + f * coefficients(cells, slope, 1, r, g, b)
                blue = coefficients(cells, value, 2, r, g, b) + f * coefficients(cells, slope, 2, r, g, b)
                sums[i] += weight * red
                sums[BLOCK + i] += weight * green
                sums[2 * BLOCK + i] += weight * blue
        for c in range(3):
            for i in range(BLOCK):
                lit[c, start + uint64(i)] = sums[c * BLOCK + i]


@jit
def divide(rgb: ndarray, direct: ndarray, recipe: Recipe, lit: ndarray) -> None:
    """Equation 4, blended with the input, into `lit`."""
    floor, cap, brightness, strength = recipe.least, recipe.most, recipe.brightness, recipe.strength
    for c in range(3):
        for x in range(rgb.shape[1]):
            illumination = max(min(max(lit[c, x], floor), cap), direct[c, x]) + float32(EPSILON)
            lit[c, x] = rgb[c, x] + strength * (brightness * direct[c, x] / illumination - rgb[c, x])


@jit
def grid_row(above: ndarray, below: ndarray, fy: float32, cells: ndarray) -> None:
    """Interpolate two rows of the grid, (x, CELL) each, into values and slopes toward the next cell: (x, 2, CELL)."""
    for x in range(len(cells)):
        for i in range(CELL):
            cells[x, 0, i] = above[x, i] + fy * (below[x, i] - above[x, i])
    for x in range(len(cells) - 1):
        for i in range(CELL):
            cells[x, 1, i] = cells[x + 1, 0, i] - cells[x, 0, i]


@jit
def load(planes: Arrays, layout: Layout, y: int, chroma_y: int, rows: ndarray) -> None:
    width, across, packed = layout.width, layout.across, layout.packed
    first, second, third = planes[0][y], planes[1][chroma_y], planes[2][chroma_y]
    if packed:
        for x in range(width):
            rows[0, x], rows[1, x], rows[2, x] = first[3 * x], first[3 * x + 1], first[3 * x + 2]
        return
    for x in range(width):
        rows[0, x] = first[x]
    if across == 1:
        for x in range(width):
            rows[1, x], rows[2, x] = second[x], third[x]
    elif across == 2:
        for x in range((width + 1) // 2):
            rows[1, 2 * x] = rows[1, 2 * x + 1] = second[x]
        for x in range((width + 1) // 2):
            rows[2, 2 * x] = rows[2, 2 * x + 1] = third[x]
    else:
        for x in range(width):
            rows[1, x], rows[2, x] = second[x // across], third[x // across]


@jit
def store(rows: ndarray, layout: Layout, y: int, peak: float32, planes: Arrays) -> None:
    """Write a row's first plane, or all of a packed row."""
    width, packed, first, rounding = layout.width, layout.packed, planes[0][y], HALF if peak > 1 else ZERO
    if packed:
        for x in range(width):
            for c in range(3):
                first[3 * x + c] = min(max(rows[c, x] + rounding, ZERO), peak)
    else:
        put(rows[0], ONE, peak, first[:width])


@jit
def put(values: ndarray, scale: float32, peak: float32, row: ndarray) -> None:
    rounding = HALF if peak > 1 else ZERO
    for x in range(len(row)):
        row[x] = min(max(values[x] * scale + rounding, ZERO), peak)


@jit
def gather_chroma(rows: ndarray, width: int, across: int, kept: float32, sums: ndarray) -> None:
    """Add a row's second and third channels to `kept` of their running sums, at the chroma planes' width."""
    for c in range(1, 3):
        if across == 1:
            for x in range(width):
                sums[c, x] = kept * sums[c, x] + rows[c, x]
        elif across == 2:
            rows[c, width] = rows[c, width - 1]
            for x in range((width + 1) // 2):
                sums[c, x] = kept * sums[c, x] + HALF * (rows[c, 2 * x] + rows[c, 2 * x + 1])
        else:
            for x in range(0, width, across):
                total, count = ZERO, min(across, width - x)
                for i in range(count):
                    total += rows[c, x + i]
                sums[c, x // across] = kept * sums[c, x // across] + total / float32(count)


@jit
def render_band(
    source: Arrays, target: Arrays, layout: Layout, encoding: Encoding, recipe: Recipe, first: int, last: int
) -> None:
    """Render the chroma rows from `first` up to `last`, and the rows that share them. `target` may be `source`."""
    width, height, across, down, packed = layout.width, layout.height, layout.across, layout.down, layout.packed
    matrices, peak, curves, gamut = encoding.matrices, float32(encoding.peak), encoding.curves, encoding.gamut
    backscatter, grid = recipe.backscatter, recipe.grid
    scratch, cells = np.zeros((7, 3, len(recipe.fx)), np.float32), np.zeros((grid.shape[1], 2, CELL), np.float32)
    signal, light, direct, out, sums, z = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4], scratch[5, 0]
    rgb, flat = scratch[6] if len(curves) else signal, cells.reshape(-1)
    for chroma_y in range(first, last):
        count = 0
        for k in range(down):
            y = chroma_y // 2 * 4 + chroma_y % 2 + 2 * k if layout.interlaced else chroma_y * down + k
            if y >= height:
                break
            signal[:, width:] = ZERO
            load(source, layout, y, chroma_y, signal)
            affine(matrices[0], signal)
            if len(curves):
                hdr_to_sdr(curves, gamut[0], signal, light, rgb)
            above, below, fy = between(y, height, len(backscatter))
            direct_signal(rgb, recipe.matrix, backscatter[above], backscatter[below], fy, direct)
            guide_bins(direct, recipe.guide, z)
            above, below, fy = between(y, height, len(grid))
            grid_row(grid[above], grid[below], fy, cells)
            illuminate(flat, recipe.blocks, recipe.fx, z, direct, out)
            divide(rgb, direct, recipe, out)
            if len(curves):
                sdr_to_hdr(curves, gamut[1], signal, light, rgb, out)
            affine(matrices[1], out)
            store(out, layout, y, peak, target)
            if not packed:
                gather_chroma(out, width, across, float32(k > 0), sums)
            count += 1
        if not packed:
            for c in range(1, 3):
                put(sums[c], ONE / float32(count), peak, target[c][chroma_y][: (width + across - 1) // across])


@jit
def shrink(plane: ndarray, width: int, step: int, means: ndarray) -> None:
    """Area means (step, h, w) of a plane that interleaves `step` channels, as `adaptive_avg_pool2d` takes them."""
    _, rows, size = means.shape
    sums, edges = np.empty(width * step, np.float32), np.empty((size, 2), np.int64)
    for column in range(size):
        edges[column, 0], edges[column, 1] = column * width // size, -(-(column + 1) * width // size)
    for row in range(rows):
        top, bottom = row * len(plane) // rows, -(-(row + 1) * len(plane) // rows)
        sums[:] = ZERO
        for y in range(top, bottom):
            for x in range(len(sums)):
                sums[x] += plane[y, x]
        for column in range(size):
            left, right = edges[column, 0], edges[column, 1]
            for c in range(step):
                total = ZERO
                for x in range(left, right):
                    total += sums[uint64(x * step + c)]
                means[c, row, column] = total / float32((bottom - top) * (right - left))

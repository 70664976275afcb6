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

from ..analysis.correction import DARKEST, DEEPEST, EPSILON, EVIDENCE, KNEE, LUMA, TOE, TOP
from ..media.planes import CURVE_KNOTS, CURVE_STEPS, FAINT_CHANNEL, IN_GAMUT, LUMINANCE, Encoding
from ..nets.grid import COEFFICIENTS

BLOCK = 128  # pixels that share one search for the guide bins in use
ZERO, HALF, ONE = float32(0), float32(0.5), float32(1)
LEAST, REACH, FIRST_STEP = CURVE_KNOTS[0], CURVE_KNOTS[-2], CURVE_STEPS.start
Arrays = tuple[ndarray, ...]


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
    contrast: ndarray  # (rows, 1, padded width), or no rows
    grid: ndarray  # (rows, columns, bins * COEFFICIENTS)
    edges: ndarray  # (columns + 1,): the first pixel after the centre of each grid column
    fx: ndarray  # (padded width,): how far toward the next centre each pixel is
    guide: ndarray  # from `Guide.table`
    guide_bias: float32
    soft: bool
    least: float32  # the illumination's limits
    most: float32
    red_limit: float32
    gain: ndarray  # this and the next three are the `Grade`
    saturation: float32
    water: ndarray
    drain: ndarray  # (rows, 1, padded width); no rows if there is no grade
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
def widen(maps: ndarray, edges: ndarray, fx: ndarray) -> ndarray:
    """(C, h, w) -> (h, C, len(fx)), bilinearly along the rows."""
    channels, rows, cells = maps.shape
    wide = np.zeros((rows, channels, len(fx)), np.float32)
    for row in range(rows):
        for c in range(channels):
            for cell in range(cells):
                left, right = maps[c, row, cell], maps[c, row, min(cell + 1, cells - 1)]
                for x in range(uint64(edges[cell]), uint64(edges[cell + 1])):
                    wide[row, c, x] = left + fx[x] * (right - left)
    return wide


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
def narrowed(gamut: ndarray, light: ndarray, x: int) -> tuple[float32, float32, float32, float32]:
    """A pixel's light in BT.709, and how many times reference white its brightest channel is, if it is above that."""
    r, g, b = light[0, x], light[1, x], light[2, x]
    r, g, b = product(gamut, 0, r, g, b), product(gamut, 1, r, g, b), product(gamut, 2, r, g, b)
    return r, g, b, max(max(r, g), max(b, ONE))


@jit
def hdr_to_sdr(curves: ndarray, gamut: ndarray, signal: ndarray, light: ndarray, sdr: ndarray) -> None:
    """Reference white becomes 1, and a highlight is dimmed to that. The whole of it is remembered in `light`."""
    for c in range(3):
        curve(curves[0], signal[c], ONE, light[c])
    scale_by_luminance(curves[1], light, sdr[0])
    for x in range(sdr.shape[1]):
        r, g, b, excess = narrowed(gamut, light, x)
        dim, trust = ONE / excess, ONE / (float32(FAINT_CHANNEL) * max(max(r, g), b) + float32(1e-12))
        sdr[0, x], sdr[1, x], sdr[2, x] = (
            dim * r * unit(trust * r),
            dim * g * unit(trust * g),
            dim * b * unit(trust * b),
        )
    for c in range(3):
        curve(curves[2], sdr[c], ONE, sdr[c])


@jit
def sdr_to_hdr(curves: ndarray, gamuts: ndarray, signal: ndarray, light: ndarray, sdr: ndarray, out: ndarray) -> None:
    """Add to `light` the change from `sdr` to `out`, and leave its signal in `out`."""
    linear, inward, outward = np.empty(out.shape[1], np.float32), gamuts[0], gamuts[1]
    for c in range(3):
        curve(curves[3], out[c], REACH, linear)
        curve(curves[3], sdr[c], REACH, sdr[c])
        for x in range(out.shape[1]):
            outside = min(product(inward, c, light[0, x], light[1, x], light[2, x]), ZERO)
            raised = unit(out[c, x] / float32(IN_GAMUT))
            out[c, x] = narrowed(inward, light, x)[3] * (linear[x] - sdr[c, x]) - outside * raised * raised
    for c in range(3):
        for x in range(out.shape[1]):
            light[c, x] = max(light[c, x] + product(outward, c, out[0, x], out[1, x], out[2, x]), ZERO)
    scale_by_luminance(curves[4], light, sdr[0])
    for c in range(3):
        curve(curves[5], light[c], REACH, out[c])
        for x in range(out.shape[1]):
            out[c, x] += signal[c, x] - unit(signal[c, x])


@jit
def toe(direct: float32, seen: float32) -> float32:
    bend = max(float32(TOE) - abs(direct), ZERO)
    rounded = max(direct, ZERO) + bend * bend * float32(0.25 / TOE)
    return max(min(rounded, max(direct, seen)), max(min(HALF * seen, float32(DARKEST)), float32(DEEPEST) * seen))


@jit
def shoulder(result: float32, seen: float32) -> float32:
    over = max(result - float32(KNEE), ZERO)
    return max(result - over * over / (over + float32(TOP - KNEE)), min(result, seen))


@jit
def luma(r: float32, g: float32, b: float32) -> float32:
    return float32(LUMA[0]) * r + float32(LUMA[1]) * g + float32(LUMA[2]) * b


@jit
def direct_signal(rgb: ndarray, recipe: Recipe, y: int, height: int, direct: ndarray) -> None:
    """Equation 3."""
    m = recipe.matrix
    for x in range(rgb.shape[1]):
        u, v, w = unit(rgb[0, x]), unit(rgb[1, x]), unit(rgb[2, x])
        direct[0, x], direct[1, x], direct[2, x] = (
            product(m, 0, u, v, w),
            product(m, 1, u, v, w),
            product(m, 2, u, v, w),
        )
    if len(recipe.contrast):
        first, second, fy = between(y, height, len(recipe.contrast))
        above, below, r, g, b = recipe.contrast[first, 0], recipe.contrast[second, 0], direct[0], direct[1], direct[2]
        for x in range(len(r)):
            detail = (above[x] + fy * (below[x] - above[x])) * luma(r[x], g[x], b[x])
            r[x], g[x], b[x] = r[x] + detail, g[x] + detail, b[x] + detail
    first, second, fy = between(y, height, len(recipe.backscatter))
    for c in range(3):
        above, below, row, seen = recipe.backscatter[first, c], recipe.backscatter[second, c], direct[c], rgb[c]
        if recipe.soft:  # a test inside the loop would keep it scalar
            for x in range(len(row)):
                row[x] = toe(row[x] - above[x] - fy * (below[x] - above[x]), unit(seen[x]))
        else:
            for x in range(len(row)):
                row[x] = max(row[x] - above[x] - fy * (below[x] - above[x]), ZERO)


@jit
def guide_bins(direct: ndarray, recipe: Recipe, bins: int, z: ndarray) -> None:
    """Each pixel's place among the grid's bins, from 0."""
    z[:] = recipe.guide_bias
    for first in range(0, len(recipe.guide), 4):
        w = recipe.guide[first : first + 4]
        for x in range(len(z)):
            r, g, b, logit = direct[0, x], direct[1, x], direct[2, x], z[x]
            for i in range(4):
                logit += w[i, 4] * max(product(w, i, r, g, b) + w[i, 3], ZERO)
            z[x] = logit
    middle, last = float32(bins / 2), float32(bins - 1)
    for x in range(len(z)):
        # The sigmoid is a tanh, and that a Pade approximant. Beyond this range the bin is clamped anyway.
        t = min(max(HALF * z[x], float32(-1.5)), float32(1.5))
        s = t * t
        tanh = t * (float32(945) + s * (float32(105) + s)) / (float32(945) + s * (float32(420) + float32(15) * s))
        z[x] = min(max(middle - HALF + middle * tanh, ZERO), last)


@jit
def coefficients(cells: ndarray, at: uint64, c: int, r: float32, g: float32, b: float32) -> float32:
    """Channel c of the affine map whose 12 coefficients start at `at`."""
    row = at + uint64(3 * c)
    return cells[row] * r + cells[row + uint64(1)] * g + cells[row + uint64(2)] * b + cells[at + uint64(9 + c)]


@jit
def illuminate(cells: ndarray, recipe: Recipe, z: ndarray, direct: ndarray, lit: ndarray) -> None:
    """Slice one row of the grid, flattened from `grid_row`, with tent weights over the bins in use.

    A block that overruns its column writes pixels that the next block then writes again. Unsigned indices spare numba's
    test for negative ones, which would keep these loops scalar.
    """
    sums, edges, fx = np.empty(3 * BLOCK, np.float32), recipe.edges, recipe.fx
    cell = recipe.grid.shape[2]
    bins = cell // COEFFICIENTS
    for column in range(len(edges) - 1):
        for first in range(edges[column], edges[column + 1], BLOCK):
            start, low, high = uint64(first), np.int32(bins - 1), np.int32(0)
            for i in range(BLOCK):
                below = np.int32(z[start + uint64(i)])
                low, high = min(low, below), max(high, below)
                sums[i] = sums[BLOCK + i] = sums[2 * BLOCK + i] = ZERO
            for level in range(max(int(low), 0), min(int(high) + 2, bins)):
                value = uint64(2 * cell * column + COEFFICIENTS * level)
                slope = value + uint64(cell)
                for i in range(BLOCK):
                    x = start + uint64(i)
                    r, g, b, f = direct[0, x], direct[1, x], direct[2, x], fx[x]
                    weight = max(ONE - abs(z[x] - float32(level)), ZERO)
                    for c in range(3):
                        light = coefficients(cells, value, c, r, g, b) + f * coefficients(cells, slope, c, r, g, b)
                        sums[c * BLOCK + i] += weight * light
            for c in range(3):
                for i in range(BLOCK):
                    lit[c, start + uint64(i)] = sums[c * BLOCK + i]


@jit
def divide(direct: ndarray, recipe: Recipe, lit: ndarray) -> None:
    """Equation 4, into `lit`."""
    least, most, hard = recipe.least, recipe.most, ZERO if recipe.soft else ONE
    for c in range(3):
        row, light = direct[c], lit[c]
        for x in range(len(row)):
            light[x] = row[x] / (max(min(max(light[x], least), most), hard * row[x]) + float32(EPSILON))


@jit
def redness(r: float32, g: float32, b: float32) -> float32:
    return r - min(g, HALF * (g + b))


@jit
def limit_red(rgb: ndarray, recipe: Recipe, result: ndarray) -> None:
    most, r, g, b = ONE / (recipe.red_limit + float32(EPSILON)), result[0], result[1], result[2]
    for x in range(len(r)):
        u, v, w = r[x], g[x], b[x]
        half = HALF * (most + float32(EVIDENCE) * max(redness(unit(rgb[0, x]), unit(rgb[1, x]), unit(rgb[2, x])), ZERO))
        over, grey = max(redness(u, v, w) - half, ZERO), luma(u, v, w)
        faded = over * over / ((over + half) * (over + half))
        r[x], g[x], b[x] = u + faded * (grey - u), v + faded * (grey - v), w + faded * (grey - w)


@jit
def expose(rgb: ndarray, recipe: Recipe, result: ndarray) -> None:
    for c in range(3):
        gain, row, seen = recipe.gain[c], result[c], rgb[c]
        for x in range(len(row)):
            row[x] = shoulder(gain * row[x], unit(seen[x]))


@jit
def saturate(recipe: Recipe, y: int, height: int, result: ndarray) -> None:
    first, second, fy = between(y, height, len(recipe.drain))
    above, below, r, g, b = recipe.drain[first, 0], recipe.drain[second, 0], result[0], result[1], result[2]
    red, green, blue = recipe.water[0], recipe.water[1], recipe.water[2]
    for x in range(len(r)):
        u, v, w = r[x], g[x], b[x]
        drained = unit(red * u + green * v + blue * w) * (above[x] + fy * (below[x] - above[x]))
        grey, kept = luma(u, v, w), recipe.saturation * (ONE - drained)
        r[x], g[x], b[x] = (
            unit(grey + kept * (u - grey)),
            unit(grey + kept * (v - grey)),
            unit(grey + kept * (w - grey)),
        )


@jit
def blend(rgb: ndarray, recipe: Recipe, result: ndarray) -> None:
    for c in range(3):
        for x in range(rgb.shape[1]):
            result[c, x] = rgb[c, x] + recipe.strength * (recipe.brightness * result[c, x] - rgb[c, x])


@jit
def grid_row(above: ndarray, below: ndarray, fy: float32, cells: ndarray) -> None:
    """Interpolate two rows of the grid, (x, n) each, into values and slopes toward the next cell: (x, 2, n)."""
    for x in range(len(cells)):
        for i in range(cells.shape[2]):
            cells[x, 0, i] = above[x, i] + fy * (below[x, i] - above[x, i])
    for x in range(len(cells) - 1):
        for i in range(cells.shape[2]):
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
    grid = recipe.grid
    scratch, cells = (
        np.zeros((7, 3, len(recipe.fx)), np.float32),
        np.zeros((grid.shape[1], 2, grid.shape[2]), np.float32),
    )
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
            direct_signal(rgb, recipe, y, height, direct)
            guide_bins(direct, recipe, grid.shape[2] // COEFFICIENTS, z)
            above, below, fy = between(y, height, len(grid))
            grid_row(grid[above], grid[below], fy, cells)
            illuminate(flat, recipe, z, direct, out)
            divide(direct, recipe, out)
            if recipe.red_limit:
                limit_red(rgb, recipe, out)
            if recipe.soft or len(recipe.drain):
                expose(rgb, recipe, out)
            if len(recipe.drain):
                saturate(recipe, y, height, out)
            if recipe.strength != 1 or recipe.brightness != 1:
                blend(rgb, recipe, out)
            if len(curves):
                sdr_to_hdr(curves, gamut, signal, light, rgb, out)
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

"""The CPU renderer: `correction.restore` and the colour conversion around it, in one pass over the pixels.

It works a row at a time, in float32 rows that are padded past the picture's width, and along each row on `LANES` pixels
at once. All jitted code is in this file, since numba's cache notices changes only to the file that a function is in.
For that reason too, a test keeps this checksum of `lanes` and of the imported constants up to date: 9d9d7d69.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from numba import njit
from numpy import float32, ndarray, uint64

from ..analysis.correction import DARKEST, DEEPEST, EPSILON, EVIDENCE, KNEE, LUMA, TOE, TOP
from ..media.planes import CURVE_KNOTS, CURVE_STEPS, FAINT_CHANNEL, IN_GAMUT, LUMINANCE, Encoding
from .lanes import LANES, Colour, Lanes, any_below, join, on_lines, read, split, write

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


class Recipe(NamedTuple):
    """One `Correction` and the model's constants, laid out for rows of one width."""

    matrix: ndarray  # (3, 3)
    backscatter: ndarray  # (rows, 3, padded width)
    contrast: ndarray  # (rows, 1, padded width), or no rows
    grid: ndarray  # (rows, columns, bins, 2, 3, 4): each cell's affine maps, and their change up to the next column's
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


class Rows(NamedTuple):
    """One thread's room for the row that it is on. Each is (3, padded width), unless it says otherwise."""

    stored: ndarray  # the source's own values
    light: ndarray  # HDR only: the whole of the scene's light
    rgb: ndarray  # as SDR
    direct: ndarray
    result: ndarray
    chroma: ndarray  # the sums of the rows that share it
    level: ndarray  # (padded width,): each pixel's place among the grid's bins
    cells: ndarray  # the grid at this row's height


# Nothing here allocates, so numba need not count references to arrays.
compiled = partial(njit, nogil=True, fastmath=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
inlined = compiled(forceinline=True, no_cpython_wrapper=True)
inner = compiled(no_cpython_wrapper=True)


def cached(function: Callable[..., Any]) -> Callable[..., Any]:
    """For the functions that Python calls."""
    dispatcher = compiled()(function)
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        pass
    return dispatcher


@inlined
def unit(x: Any) -> Any:
    return min(max(x, 0), 1)


@inlined
def mix(start: Any, end: Any, share: Any) -> Any:
    return start + share * (end - start)


@inlined
def dot(weights: Any, pixels: Colour, offset: Any) -> Lanes:
    red, green, blue = split(pixels)
    return offset + weights[0] * red + weights[1] * green + weights[2] * blue


@inlined
def product(matrix: ndarray, pixels: Colour) -> Colour:
    return join(dot(matrix[0], pixels, 0), dot(matrix[1], pixels, 0), dot(matrix[2], pixels, 0))


@inlined
def affine(m: ndarray, pixels: Colour) -> Colour:
    return join(dot(m[0], pixels, m[0, 3]), dot(m[1], pixels, m[1, 3]), dot(m[2], pixels, m[2, 3]))


@inlined
def brightest(pixels: Colour) -> Lanes:
    red, green, blue = split(pixels)
    return max(max(red, green), blue)


@inlined
def around(maps: ndarray, y: int, height: int) -> tuple[ndarray, ndarray, float32]:
    """The maps' rows above and below row `y` of the picture, and how far it is from the first."""
    place = max((y + 0.5) * len(maps) / height - 0.5, 0.0)
    return maps[int(place)], maps[min(int(place) + 1, len(maps) - 1)], float32(place - int(place))


@inlined
def curve(lines: ndarray, values: Any, top: float32) -> Any:
    """One of an `Encoding`'s curves, at values that are clipped to `top`."""
    return on_lines(lines, FIRST_STEP, min(max(values, LEAST), top))


@cached
def to_sdr(encoding: Encoding, stored: ndarray, light: ndarray, rgb: ndarray) -> None:
    """In HDR, reference white becomes 1 and a highlight is dimmed to that. The whole of it is remembered in `light`."""
    curves = encoding.curves
    for x in range(0, rgb.shape[1], LANES):
        signal = affine(encoding.matrices[0], read(stored, x))
        if len(curves):
            whole = curve(curves[0], signal, ONE)
            whole = whole * curve(curves[1], dot(LUMINANCE, whole, 0), REACH)
            write(light, x, whole)
            narrow = product(encoding.gamut[0], whole)
            trusted = unit(narrow / (FAINT_CHANNEL * brightest(narrow) + 1e-12))
            signal = curve(curves[2], trusted * narrow / max(brightest(narrow), 1), ONE)
        write(rgb, x, signal)


@inner
def from_sdr(encoding: Encoding, rows: Rows) -> None:
    """The result as stored values. In HDR, its change from the input is added to the whole light."""
    curves = encoding.curves
    for x in range(0, len(rows.level), LANES):
        result = read(rows.result, x)
        if len(curves):
            whole, raised = read(rows.light, x), unit(result * (1 / IN_GAMUT))
            narrow = product(encoding.gamut[0], whole)
            change = curve(curves[3], result, REACH) - curve(curves[3], read(rows.rgb, x), REACH)
            change = max(brightest(narrow), 1) * change - min(narrow, 0) * raised * raised
            whole = max(whole + product(encoding.gamut[1], change), 0)
            whole = whole * curve(curves[4], dot(LUMINANCE, whole, 0), REACH)
            signal = affine(encoding.matrices[0], read(rows.stored, x))
            result = curve(curves[5], whole, REACH) + signal - unit(signal)
        write(rows.result, x, affine(encoding.matrices[1], result))


@inlined
def toe(direct: Colour, seen: Colour) -> Colour:
    bend = min(max(direct + TOE, 0), 2 * TOE)
    lifted = max(direct, min(bend * bend * (0.25 / TOE), seen))
    return max(lifted, max(min(0.5 * seen, DARKEST), DEEPEST * seen))


@inlined
def shoulder(result: Colour, seen: Colour) -> Colour:
    over = max(result - KNEE, 0)
    return max(result - over * over / (over + (TOP - KNEE)), min(result, seen))


@inlined
def redness(pixels: Colour) -> Lanes:
    red, green, blue = split(pixels)
    return red - min(green, 0.5 * (green + blue))


@inlined
def limit_red(result: Colour, seen: Colour, red_limit: float32) -> Colour:
    half = 0.5 * (1 / (red_limit + EPSILON) + EVIDENCE * max(redness(seen), 0))
    over = max(redness(result) - half, 0)
    faded = over / (over + half)
    return mix(result, dot(LUMA, result, 0), faded * faded)


@inlined
def saturate(result: Colour, recipe: Recipe, drain: Lanes) -> Colour:
    kept = recipe.saturation * (1 - unit(dot(recipe.water, result, 0)) * drain)
    return unit(mix(dot(LUMA, result, 0), result, kept))


@inlined
def guide_level(direct: Colour, recipe: Recipe) -> Lanes:
    guide, bins = recipe.guide, recipe.grid.shape[2]
    logit = guide[0, 4] * max(dot(guide[0], direct, guide[0, 3]), 0) + recipe.guide_bias
    for index in range(1, len(guide)):
        logit = logit + guide[index, 4] * max(dot(guide[index], direct, guide[index, 3]), 0)
    # The sigmoid is a tanh, and that a Pade approximant. Beyond this range the bin is clamped anyway.
    t = min(max(0.5 * logit, -1.5), 1.5)
    s = t * t
    tanh = t * (945 + s * (105 + s)) / (945 + s * (420 + 15 * s))
    return min(max((bins - 1) / 2 + bins / 2 * tanh, 0), bins - 1)


@inner
def direct_signal(recipe: Recipe, rows: Rows, y: int, height: int) -> None:
    """Equation 3, and the guide."""
    above, below, fy = around(recipe.backscatter, y, height)
    gain_above, gain_below, gain_fy = around(recipe.contrast, y, height)
    for x in range(0, len(rows.level), LANES):
        seen = unit(read(rows.rgb, x))
        direct = product(recipe.matrix, seen)
        if len(recipe.contrast):
            direct = direct + mix(read(gain_above[0], x), read(gain_below[0], x), gain_fy) * dot(LUMA, direct, 0)
        direct = direct - mix(read(above, x), read(below, x), fy)
        if not recipe.soft:
            direct = max(direct, 0)
        elif any_below(direct, TOE):
            direct = toe(direct, seen)
        write(rows.direct, x, direct)
        write(rows.level, x, guide_level(direct, recipe))


@inner
def illuminate(recipe: Recipe, rows: Rows, y: int, height: int) -> None:
    """Slice the grid into `rows.result`, with tent weights over the bins that each run of pixels uses.

    A run that passes the end of its column writes pixels that the next column then writes again.
    """
    cells, (above, below, fy) = rows.cells, around(recipe.grid, y, height)
    for index in range(cells.size):
        cells.flat[index] = mix(above.flat[index], below.flat[index], fy)
    for column in range(len(cells)):
        for x in range(recipe.edges[column], recipe.edges[column + 1], LANES):
            direct, level, fx = read(rows.direct, x), read(rows.level, x), read(recipe.fx, x)
            write(rows.result, x, 0)
            for index in range(cells.shape[1]):
                weight = 1 - max(level - index, index - level)
                if not any_below(0, weight):
                    continue
                for c in range(3):  # summed in memory, a channel at a time: all three would not fit in the registers
                    here, onward = cells[column, index, 0, c], cells[column, index, 1, c]
                    light = dot(here, direct, here[3]) + fx * dot(onward, direct, onward[3])
                    write(rows.result[c], x, read(rows.result[c], x) + max(weight, 0) * light)


@inner
def divide(recipe: Recipe, rows: Rows, y: int, height: int) -> None:
    """Equation 4 and all that follows it: from the illumination in `rows.result` to the result."""
    graded, (above, below, fy) = len(recipe.drain) > 0, around(recipe.drain, y, height)
    for x in range(0, len(rows.level), LANES):
        direct, light = read(rows.direct, x), min(max(read(rows.result, x), recipe.least), recipe.most)
        if not recipe.soft:
            light = max(light, direct)
        result = direct / (light + EPSILON)
        if recipe.red_limit:
            result = limit_red(result, unit(read(rows.rgb, x)), recipe.red_limit)
        if graded:
            result = result * join(recipe.gain[0], recipe.gain[1], recipe.gain[2])
        if (recipe.soft or graded) and any_below(KNEE, result):
            result = shoulder(result, unit(read(rows.rgb, x)))
        if graded:
            result = saturate(result, recipe, mix(read(above[0], x), read(below[0], x), fy))
        if recipe.strength != 1 or recipe.brightness != 1:
            result = mix(read(rows.rgb, x), recipe.brightness * result, recipe.strength)
        write(rows.result, x, result)


@inner
def load(row: ndarray, width: int, across: int, values: ndarray) -> None:
    """One plane's row, with each sample given to the pixels that share it."""
    if across == 1:
        for x in range(width):
            values[x] = row[x]
    elif across == 2:
        for x in range((width + 1) // 2):
            values[2 * x] = values[2 * x + 1] = row[x]
    else:
        for x in range(width):
            values[x] = row[x // across]


@inlined
def rounded(value: float32, peak: float32) -> float32:
    return min(max(value + (HALF if peak > 1 else ZERO), ZERO), peak)


@inner
def store(sums: ndarray, count: int, width: int, across: int, peak: float32, row: ndarray) -> None:
    """The reverse of `load`, for the sums of `count` rows."""
    share = ONE / float32(count * across)
    for x in range(width, width + -width % across):  # a last sample that has fewer pixels
        sums[x] = sums[width // across * across : width].sum() / float32(width % across)
    if across == 1:
        for x in range(width):
            row[x] = rounded(share * sums[x], peak)
    elif across == 2:
        for x in range((width + 1) // 2):
            row[x] = rounded(share * (sums[2 * x] + sums[2 * x + 1]), peak)
    else:
        for x in range(0, width, across):
            row[x // across] = rounded(share * sums[x : x + across].sum(), peak)


@inner
def render_row(encoding: Encoding, recipe: Recipe, rows: Rows, y: int, height: int) -> None:
    to_sdr(encoding, rows.stored, rows.light, rows.rgb)
    direct_signal(recipe, rows, y, height)
    illuminate(recipe, rows, y, height)
    divide(recipe, rows, y, height)
    from_sdr(encoding, rows)


@cached
def render_packed(
    source: Arrays,
    target: Arrays,
    layout: Layout,
    encoding: Encoding,
    recipe: Recipe,
    rows: Rows,
    span: tuple[int, int],
) -> None:
    """Render a span of rows whose channels are interleaved. `target` may be `source`."""
    peak = float32(encoding.peak)
    for y in range(*span):
        old, new = source[0][y], target[0][y]
        for x in range(layout.width):
            for c in range(3):
                rows.stored[c, x] = old[3 * x + c]
        render_row(encoding, recipe, rows, y, layout.height)
        for x in range(layout.width):
            for c in range(3):
                new[3 * x + c] = rounded(rows.result[c, x], peak)


@cached
def render_planar(
    source: Arrays,
    target: Arrays,
    layout: Layout,
    encoding: Encoding,
    recipe: Recipe,
    rows: Rows,
    span: tuple[int, int],
) -> None:
    """Render a span of chroma rows, and the rows that share them. `target` may be `source`."""
    width, across, peak = layout.width, layout.across, float32(encoding.peak)
    for chroma_y in range(*span):
        for c in range(1, 3):
            load(source[c][chroma_y], width, across, rows.stored[c])
        count = 0
        for k in range(layout.down):
            y = chroma_y // 2 * 4 + chroma_y % 2 + 2 * k if layout.interlaced else chroma_y * layout.down + k
            if y >= layout.height:
                break
            load(source[0][y], width, 1, rows.stored[0])
            render_row(encoding, recipe, rows, y, layout.height)
            store(rows.result[0], 1, width, 1, peak, target[0][y])
            for c in range(1, 3):
                for x in range(0, width, LANES):
                    new = read(rows.result[c], x)
                    write(rows.chroma[c], x, new + read(rows.chroma[c], x) if count else new)
            count += 1
        for c in range(1, 3):
            store(rows.chroma[c], count, width, across, peak, target[c][chroma_y])


@cached
def widen(maps: ndarray, edges: ndarray, fx: ndarray, wide: ndarray) -> None:
    """(C, h, w) into (h, C, padded width), bilinearly along the rows."""
    channels, rows, cells = maps.shape
    for row in range(rows):
        for c in range(channels):
            for cell in range(cells):
                left, right = maps[c, row, cell], maps[c, row, min(cell + 1, cells - 1)]
                for x in range(edges[cell], edges[cell + 1], LANES):
                    write(wide[row, c], x, mix(left, right, read(fx, x)))


@cached
def shrink(plane: ndarray, down: ndarray, across: ndarray, sums: ndarray, means: ndarray) -> None:
    """Area means of a plane that interleaves its channels, into one long row for each channel.

    `down` and `across` are each mean's first pixel and the one past its last. `sums` is room for a row.
    """
    channels = len(means)
    for row in range(len(down)):
        top, bottom = down[row, 0], down[row, 1]
        sums[:] = ZERO
        for y in range(top, bottom):
            for x in range(len(sums)):
                sums[x] += plane[y, x]
        for c in range(channels):
            for column in range(len(across)):
                left, right, total = across[column, 0], across[column, 1], ZERO
                for x in range(left, right):
                    total += sums[uint64(x * channels + c)]
                means[c, row * len(across) + column] = total / float32((bottom - top) * (right - left))

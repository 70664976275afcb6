"""The CPU renderer: `correction.restore` and the colour conversion around it, in one pass over the pixels.

The pixels that share a chroma sample are a patch: four in most video, and one in RGB. The kernel works on a row of
patches at a time, dealt out into float32 rows that each hold one pixel of every patch, and along those on `LANES` at
once. All jitted code is in this file, since numba's cache notices changes only to the file that a function is in.
For that reason too, a test keeps this checksum of `lanes` and of the imported constants up to date: e89684a6.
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
Span = tuple[int, int]


class Layout(NamedTuple):
    """As in `Planes`."""

    width: int
    height: int
    across: int  # pixels that share a chroma sample
    down: int
    interlaced: bool


class Recipe(NamedTuple):
    """One `Correction` and the model's constants, laid out for rows of one length."""

    matrix: ndarray  # (3, 3)
    backscatter: ndarray  # (rows, 3, length)
    contrast: ndarray  # (rows, 1, length), or no rows
    grid: ndarray  # (rows, columns, bins, 2, 4, 3): each cell's coefficients, and their change up to the next column's
    edges: ndarray  # (columns + 1,): the first patch after the centre of each grid column
    fx: ndarray  # (length,): how far toward the next centre each patch is
    guide: ndarray  # from `Guide.table`
    guide_bias: float32
    soft: bool
    least: float32  # the illumination's limits
    most: float32
    red_limit: float32
    gain: ndarray  # this and the next three are the `Grade`
    saturation: float32
    water: ndarray
    drain: ndarray  # (rows, 1, length); no rows if there is no grade
    brightness: float32
    strength: float32


class Rows(NamedTuple):
    """One thread's room for the row of patches that it is on."""

    stored: ndarray  # (pixels + 2, length): each pixel's first value, then the two that the patch shares
    light: ndarray  # (pixels, 3, length), for HDR only: the whole of the scene's light
    rgb: ndarray  # (pixels, 3, length), as SDR
    direct: ndarray  # (pixels, 3, length), and then the result
    level: ndarray  # (length,): each patch's place among the grid's bins
    cells: ndarray  # the grid at this row's height
    sliced: ndarray  # (4, 3, length): the illumination's factors on red, green and blue, and its offset
    result: ndarray  # like `stored`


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
def runs(rows: ndarray) -> range:
    """Where each run of `LANES` begins, short of the spare one that padded rows end with."""
    return range(0, rows.shape[-1] - LANES, LANES)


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
def colour_of(numbers: ndarray) -> Colour:
    return join(numbers[0], numbers[1], numbers[2])


@inlined
def brightest(pixels: Colour) -> Lanes:
    red, green, blue = split(pixels)
    return max(max(red, green), blue)


@inlined
def around(maps: ndarray, y: float) -> tuple[ndarray, ndarray, float32]:
    """The maps' rows above and below `y`, which is a share of the height, and how far it is from the first."""
    place = max(y * len(maps) - 0.5, 0.0)
    return maps[int(place)], maps[min(int(place) + 1, len(maps) - 1)], float32(place - int(place))


@inlined
def curve(lines: ndarray, values: Any, top: float32) -> Any:
    """One of an `Encoding`'s curves, at values that are clipped to `top`."""
    return on_lines(lines, FIRST_STEP, min(max(values, LEAST), top))


@inlined
def signal_of(encoding: Encoding, stored: ndarray, pixel: int, x: int) -> Colour:
    return affine(encoding.matrices[0], join(read(stored[pixel], x), read(stored[-2], x), read(stored[-1], x)))


@cached
def to_sdr(encoding: Encoding, stored: ndarray, light: ndarray, rgb: ndarray) -> None:
    """In HDR, reference white becomes 1 and a highlight is dimmed to that. The whole of it is remembered in `light`."""
    curves = encoding.curves
    for pixel in range(len(rgb)):
        for x in runs(stored):
            signal = signal_of(encoding, stored, pixel, x)
            if len(curves):
                whole = curve(curves[0], signal, ONE)
                whole = whole * curve(curves[1], dot(LUMINANCE, whole, 0), REACH)
                write(light[pixel], x, whole)
                narrow = product(encoding.gamut[0], whole)
                trusted = unit(narrow / (FAINT_CHANNEL * brightest(narrow) + 1e-12))
                signal = curve(curves[2], trusted * narrow / max(brightest(narrow), 1), ONE)
            write(rgb[pixel], x, signal)


@inner
def to_hdr(encoding: Encoding, rows: Rows) -> None:
    """Add the result's change from the input to the whole light, and leave the signal of that."""
    curves = encoding.curves
    for pixel in range(len(rows.rgb)):
        for x in runs(rows.level):
            result, whole = read(rows.direct[pixel], x), read(rows.light[pixel], x)
            narrow, raised = product(encoding.gamut[0], whole), unit(result * (1 / IN_GAMUT))
            change = curve(curves[3], result, REACH) - curve(curves[3], read(rows.rgb[pixel], x), REACH)
            change = max(brightest(narrow), 1) * change - min(narrow, 0) * raised * raised
            whole = max(whole + product(encoding.gamut[1], change), 0)
            whole = whole * curve(curves[4], dot(LUMINANCE, whole, 0), REACH)
            signal = signal_of(encoding, rows.stored, pixel, x)
            write(rows.direct[pixel], x, curve(curves[5], whole, REACH) + signal - unit(signal))


@inner
def to_stored(encoding: Encoding, rows: Rows) -> None:
    outward, pixels = encoding.matrices[1], len(rows.rgb)
    for x in runs(rows.level):
        total = join(0, 0, 0)
        for pixel in range(pixels):
            result = read(rows.direct[pixel], x)
            write(rows.result[pixel], x, dot(outward[0], result, outward[0, 3]))
            total = total + result
        _, second, third = split(affine(outward, total * (1 / pixels)))
        write(rows.result[-2], x, second)
        write(rows.result[-1], x, third)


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
def direct_signal(recipe: Recipe, rows: Rows, y: float) -> None:
    """Equation 3, and the guide of each patch's mean."""
    above, below, fy = around(recipe.backscatter, y)
    gain_above, gain_below, gain_fy = around(recipe.contrast, y)
    pixels = len(rows.rgb)
    for x in runs(rows.level):
        backscatter, total = mix(read(above, x), read(below, x), fy), join(0, 0, 0)
        for pixel in range(pixels):
            seen = unit(read(rows.rgb[pixel], x))
            direct = product(recipe.matrix, seen)
            if len(recipe.contrast):
                direct = direct + mix(read(gain_above[0], x), read(gain_below[0], x), gain_fy) * dot(LUMA, direct, 0)
            direct = direct - backscatter
            if not recipe.soft:
                direct = max(direct, 0)
            elif any_below(direct, TOE):
                direct = toe(direct, seen)
            write(rows.direct[pixel], x, direct)
            total = total + direct
        write(rows.level, x, guide_level(total * (1 / pixels), recipe))


@inner
def slice_grid(recipe: Recipe, rows: Rows, y: float) -> None:
    """With tent weights over the bins that each run of patches uses.

    A run that passes the end of its column writes patches that the next column then writes again.
    """
    cells, (above, below, fy) = rows.cells, around(recipe.grid, y)
    for index in range(cells.size):
        cells.flat[index] = mix(above.flat[index], below.flat[index], fy)
    for column in range(len(cells)):
        for x in range(recipe.edges[column], recipe.edges[column + 1], LANES):
            level, fx, kept = read(rows.level, x), read(recipe.fx, x), False
            for index in range(cells.shape[1]):
                weight = max(1 - max(level - index, index - level), 0)
                if not any_below(0, weight):
                    continue
                for term in range(4):
                    here, onward = colour_of(cells[column, index, 0, term]), colour_of(cells[column, index, 1, term])
                    part = weight * (here + fx * onward)
                    write(rows.sliced[term], x, part + read(rows.sliced[term], x) if kept else part)
                kept = True


@inner
def divide(recipe: Recipe, rows: Rows, y: float) -> None:
    """Equation 4, and all that follows it."""
    graded, (above, below, fy), sliced = len(recipe.drain) > 0, around(recipe.drain, y), rows.sliced
    for x in runs(rows.level):
        for pixel in range(len(rows.rgb)):
            direct, rgb = read(rows.direct[pixel], x), rows.rgb[pixel]
            light = dot((read(sliced[0], x), read(sliced[1], x), read(sliced[2], x)), direct, read(sliced[3], x))
            light = min(max(light, recipe.least), recipe.most)
            if not recipe.soft:
                light = max(light, direct)
            result = direct / (light + EPSILON)
            if recipe.red_limit:
                result = limit_red(result, unit(read(rgb, x)), recipe.red_limit)
            if graded:
                result = result * colour_of(recipe.gain)
            if (recipe.soft or graded) and any_below(KNEE, result):
                result = shoulder(result, unit(read(rgb, x)))
            if graded:
                result = saturate(result, recipe, mix(read(above[0], x), read(below[0], x), fy))
            if recipe.strength != 1 or recipe.brightness != 1:
                result = mix(read(rgb, x), recipe.brightness * result, recipe.strength)
            write(rows.direct[pixel], x, result)


@inner
def render_patches(encoding: Encoding, recipe: Recipe, rows: Rows, y: float) -> None:
    """From `rows.stored` to `rows.result`."""
    to_sdr(encoding, rows.stored, rows.light, rows.rgb)
    direct_signal(recipe, rows, y)
    slice_grid(recipe, rows, y)
    divide(recipe, rows, y)
    if len(encoding.curves):
        to_hdr(encoding, rows)
    to_stored(encoding, rows)


@inlined
def deal(row: ndarray, hands: ndarray, count: int) -> None:
    """A row's values, in turn to each of `count` rows. Where it ends partway through a turn, its last is repeated."""
    turns = len(row) // count
    for x in range(turns):
        for hand in range(count):
            hands[hand, x] = row[count * x + hand]
    for hand in range(count):
        hands[hand, turns] = row[min(count * turns + hand, len(row) - 1)]


@inlined
def gather(hands: ndarray, count: int, peak: float32, row: ndarray) -> None:
    """The reverse of `deal`, rounded and clipped."""
    turns, rounding = len(row) // count, HALF if peak > 1 else ZERO
    for x in range(turns):
        for hand in range(count):
            row[count * x + hand] = min(max(hands[hand, x] + rounding, ZERO), peak)
    for hand in range(len(row) % count):
        row[count * turns + hand] = min(max(hands[hand, turns] + rounding, ZERO), peak)


@inner
def load(row: ndarray, hands: ndarray) -> None:
    """LLVM vectorises `deal` and `gather` only for a count that it can see."""
    if len(hands) == 1:
        deal(row, hands, 1)
    elif len(hands) == 2:
        deal(row, hands, 2)
    else:
        deal(row, hands, len(hands))


@inner
def store(hands: ndarray, peak: float32, row: ndarray) -> None:
    if len(hands) == 1:
        gather(hands, 1, peak, row)
    elif len(hands) == 2:
        gather(hands, 2, peak, row)
    else:
        gather(hands, len(hands), peak, row)


@inlined
def row_of(layout: Layout, patch_row: int, index: int) -> int:
    """The picture's rows that share a row of chroma. Past the bottom, the last is repeated."""
    if layout.interlaced:
        return patch_row // 2 * 4 + patch_row % 2 + 2 * index
    return min(patch_row * layout.down + index, layout.height - 1)


@cached
def render_packed(
    source: Arrays, target: Arrays, layout: Layout, encoding: Encoding, recipe: Recipe, rows: Rows, span: Span
) -> None:
    """Render a span of rows whose channels are interleaved. `target` may be `source`."""
    for y in range(*span):
        deal(source[0][y], rows.stored, 3)
        render_patches(encoding, recipe, rows, (y + 0.5) / layout.height)
        gather(rows.result, 3, float32(encoding.peak), target[0][y])


@cached
def render_planar(
    source: Arrays, target: Arrays, layout: Layout, encoding: Encoding, recipe: Recipe, rows: Rows, span: Span
) -> None:
    """Render a span of the rows of patches. `target` may be `source`."""
    width, across, down, peak = layout.width, layout.across, layout.down, float32(encoding.peak)
    patches, pixels = (width + across - 1) // across, across * down
    for patch_row in range(*span):
        middle = 0.0
        for index in range(down):
            y = row_of(layout, patch_row, index)
            load(source[0][y, :width], rows.stored[index * across : (index + 1) * across])
            middle += (y + 0.5) / down
        for c in range(2):
            load(source[1 + c][patch_row, :patches], rows.stored[pixels + c : pixels + c + 1])
        render_patches(encoding, recipe, rows, middle / layout.height)
        for index in range(down):
            y = row_of(layout, patch_row, index)
            store(rows.result[index * across : (index + 1) * across], peak, target[0][y, :width])
        for c in range(2):
            store(rows.result[pixels + c : pixels + c + 1], peak, target[1 + c][patch_row, :patches])


@cached
def widen(maps: ndarray, edges: ndarray, fx: ndarray, wide: ndarray) -> None:
    """(C, h, w) into (h, C, length), bilinearly along the rows."""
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

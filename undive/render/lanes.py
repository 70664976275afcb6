"""Two numba types for a run of neighbouring pixels, which the processor works on at once.

`Lanes` is one value for each pixel, and `Colour` is three. `+ - * /`, `min` and `max` take any mix of them and numbers.
LLVM fits them to whatever SIMD registers there are. With these a loop may branch, which would keep a plain one scalar.

Nothing here is compiled until the kernel uses it. A change here needs a new checksum in the kernel's first lines.
"""

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils, codegen
from numba.extending import lower_builtin, models, register_model, type_callable

# What numba compiles for, and files its cache under.
FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES  # type: ignore[attr-defined]
# Two SIMD registers' worth: with fewer the processor waits on each result, and with more it runs out of registers.
LANES = 32 if "+avx512f" in FEATURES else 16
Lanes: TypeAlias = Any  # for annotations; the types that numba knows are `lanes` and `colour`
Colour: TypeAlias = Any
INDEX, PAIR = ir.IntType(32), ir.IntType(64)  # a pair is two floats, fetched by one load
FLOATS, INDICES = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(INDEX, LANES)
EVEN, ODD = (INDICES(list(range(first, 2 * LANES, 2))) for first in (0, 1))
THREE = ir.ArrayType(FLOATS, 3)
FLAGS = ["nnan", "ninf", "nsz", "contract"]  # a product and a sum may be one instruction
ARITHMETIC = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}
CHOICES = {min: "<", max: ">"}


intrinsic: Any = extending.intrinsic  # its own annotations count the first parameter, which callers do not pass


class Run(types.Type):
    pass


lanes, colour = Run("lanes"), Run("colour")
register_model(Run)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS if kind == lanes else THREE))


def repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, INDEX(0))
    return builder.shuffle_vector(first, first, INDICES(None))


def vectors(context: Any, builder: Any, value: Any, kind: Any) -> list[Any]:
    """A number, `Lanes` or a `Colour`, as three channels."""
    if kind == colour:
        return list(cgutils.unpack_tuple(builder, value, 3))
    if kind != lanes:
        value = repeated(builder, context.cast(builder, value, kind, types.float32))
    return [value] * 3


def packed(builder: Any, channels: list[Any], kind: Any) -> Any:
    return cgutils.pack_array(builder, channels) if kind == colour else channels[0]


def define(operation: Any) -> None:
    @type_callable(operation)
    def typing(_: Any) -> Any:
        return lambda a, b: next((kind for kind in (colour, lanes) if kind in (a, b)), None)

    def once(builder: Any, a: Any, b: Any) -> Any:
        if operation in CHOICES:
            return builder.select(builder.fcmp_ordered(CHOICES[operation], a, b, flags=FLAGS), a, b, flags=FLAGS)
        return getattr(builder, ARITHMETIC[operation])(a, b, flags=FLAGS)

    @lower_builtin(operation, Run, Run)
    @lower_builtin(operation, Run, types.Number)
    @lower_builtin(operation, types.Number, Run)
    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = (vectors(context, builder, *each) for each in zip(values, signature.args, strict=True))
        return packed(builder, [once(builder, a, b) for a, b in zip(left, right, strict=True)], signature.return_type)


for each in *ARITHMETIC, *CHOICES:
    define(each)


@intrinsic
def split(_: Any, pixels: Any) -> Any:
    """A `Colour`'s red, green and blue."""
    return types.UniTuple(lanes, 3)(colour), lambda context, builder, signature, values: values[0]


@intrinsic
def join(_: Any, red: Any, green: Any, blue: Any) -> Any:
    """The `Colour` of three `Lanes` or numbers."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        channels = [vectors(context, builder, *each)[0] for each in zip(values, signature.args, strict=True)]
        return packed(builder, channels, colour)

    return colour(red, green, blue), lowering


@intrinsic
def any_below(_: Any, values: Any, limit: Any) -> Any:
    """Whether any of the pixels is below the limit, in any channel."""

    def lowering(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = (vectors(context, builder, *each) for each in zip(arguments, signature.args, strict=True))
        red, green, blue = (builder.fcmp_ordered("<", a, b) for a, b in zip(left, right, strict=True))
        below = builder.or_(builder.or_(red, green), blue)
        return cgutils.is_not_null(builder, builder.bitcast(below, ir.IntType(LANES)))

    return types.boolean(values, limit), lowering


def addresses(context: Any, builder: Any, kind: Any, rows: Any, x: Any) -> list[Any]:
    array = context.make_array(kind)(context, builder, rows)
    places = [[x]] if kind.ndim == 1 else [[x.type(channel), x] for channel in range(3)]
    pointers = (cgutils.get_item_pointer(context, builder, kind, array, place) for place in places)
    return [builder.bitcast(pointer, FLOATS.as_pointer()) for pointer in pointers]


@intrinsic
def read(_: Any, rows: Any, x: Any) -> Any:
    """`rows[..., x : x + LANES]`: the `Lanes` of one float32 row, or the `Colour` of three. They must be that long."""
    kind = lanes if rows.ndim == 1 else colour

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        channels = [builder.load(address, align=4) for address in addresses(context, builder, rows, *values)]
        return packed(builder, channels, kind)

    return kind(rows, types.intp), lowering


@intrinsic
def write(_: Any, rows: Any, x: Any, pixels: Any) -> Any:
    """The reverse of `read`."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> None:
        channels = vectors(context, builder, values[2], pixels)
        for address, channel in zip(addresses(context, builder, rows, *values[:2]), channels, strict=False):
            builder.store(channel, address, align=4)

    return types.void(rows, types.intp, pixels), lowering


@intrinsic
def on_lines(_: Any, lines: Any, first: Any, values: Any) -> Any:
    """`intercept + slope * value`, from the row of `lines` (n, 2) that is a value's top 16 bits less `first`."""

    def lowering(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, (_, start, given) = context.make_array(lines)(context, builder, arguments[0]), arguments
        table = builder.bitcast(array.data, PAIR.as_pointer())
        count = builder.trunc(builder.extract_value(array.shape, 0), INDEX)
        channels = []
        for channel in vectors(context, builder, given, values):
            rows = builder.sub(builder.lshr(builder.bitcast(channel, INDICES), INDICES(16)), repeated(builder, start))
            rows = builder.select(builder.icmp_unsigned("<", rows, repeated(builder, count)), rows, INDICES(0))
            found = ir.VectorType(PAIR, LANES)(None)
            for lane in map(INDEX, range(LANES)):
                line = builder.load(builder.gep(table, [builder.extract_element(rows, lane)]), align=4)
                found = builder.insert_element(found, line, lane)
            found = builder.bitcast(found, ir.VectorType(ir.FloatType(), 2 * LANES))
            intercept, slope = (builder.shuffle_vector(found, found, every_other) for every_other in (EVEN, ODD))
            channels.append(builder.fadd(intercept, builder.fmul(slope, channel, flags=FLAGS), flags=FLAGS))
        return packed(builder, channels, values)

    return values(lines, types.int32, values), lowering

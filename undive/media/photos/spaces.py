"""What a photo's RGB values mean, by its ICC profile, its H.273 code points (CICP), its PNG chunks or its EXIF."""

import struct
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..curves import HLG, PQ, as_lines, hdr_curves
from ..planes import CURVE_KNOTS, LUMINANCE

TAGS = "cicp", "icc_profile", "gamma", "chromaticity"  # those that do nothing but state a colour space
BT709, UNSPECIFIED, SRGB = 1, 2, 13  # as H.273 numbers primaries and transfers
# The x and y of white, red, green and blue.
D65 = 0.3127, 0.3290
PRIMARIES = {
    BT709: (*D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060),
    5: (*D65, 0.640, 0.330, 0.290, 0.600, 0.150, 0.060),  # PAL
    6: (*D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),  # NTSC
    9: (*D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),  # cinema P3
    12: (*D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),  # Display P3
}
GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0}  # any other SDR transfer is shown as sRGB's is
ADOBE_RGB, ADOBE_GAMMA = (*D65, 0.640, 0.330, 0.210, 0.710, 0.150, 0.060), 563 / 256
# Cameras embed no profile for Adobe RGB. Their EXIF has this interoperability index instead.
ADOBE_RGB_INDEX = b"R03\0"
ADOBE_RGB_ENTRIES = tuple(struct.pack(order + "HHI", 1, 2, 4) + ADOBE_RGB_INDEX for order in "<>")
USUAL_PNG_GAMMA = 1 / 2.2  # what programs write for sRGB
D50 = np.array([0.9642, 1, 0.8249])
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
NEAR_SRGB = 0.003  # the many sRGB profiles differ by less than this
ICC_HEADER, ICC_ENTRY, ICC_ONE = 128, 12, 65536

KNOTS = CURVE_KNOTS.astype(float)
SRGB_TO_LIGHT = np.where(KNOTS <= 0.04045, KNOTS / 12.92, ((KNOTS + 0.055) / 1.055) ** 2.4)
LIGHT_TO_SRGB = np.where(KNOTS <= 0.0031308, KNOTS * 12.92, 1.055 * KNOTS ** (1 / 2.4) - 0.055)


class Space(NamedTuple):
    """Any colour space but sRGB. `curves` and `gamut` are as in an `Encoding`."""

    name: str
    tag: str  # which of a photo's tags states it
    curves: np.ndarray
    gamut: np.ndarray

    def curve(self, index: int, x: np.ndarray) -> np.ndarray:
        intercept, slope = self.curves[index].T
        return np.interp(x, KNOTS[:-1], intercept + slope * KNOTS[:-1])

    def to_srgb(self, signal: np.ndarray) -> np.ndarray:
        """(..., 3) in [0, 1]."""
        light = self.curve(0, signal)
        light *= self.curve(1, light @ LUMINANCE)[..., None]
        return self.curve(2, (light @ self.gamut[0].T).clip(0, 1))


def to_xyz(chromaticities: tuple[float, ...]) -> np.ndarray:
    """The matrix from light to XYZ under D50, which is how an ICC profile gives it."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    xyz = np.array([x, y, 1 - x - y])
    white, primaries = xyz[:, 0] / y[0], xyz[:, 1:]
    adapt = np.linalg.inv(BRADFORD) @ np.diag((BRADFORD @ D50) / (BRADFORD @ white)) @ BRADFORD
    return adapt @ (primaries * np.linalg.solve(primaries, white))


def gamut_of(matrix: np.ndarray) -> np.ndarray:
    to_bt709 = np.linalg.solve(to_xyz(PRIMARIES[BT709]), matrix)
    return np.array([to_bt709, np.linalg.inv(to_bt709)], np.float32)


def sdr_space(tag: str, light: np.ndarray, matrix: np.ndarray) -> Space | None:
    """`light` is the transfer curve at `KNOTS`. The model is shown sRGB, as it is for an untagged photo."""
    gamut, in_range = gamut_of(matrix), KNOTS <= 1
    if max(np.abs(gamut[0] - np.eye(3)).max(), np.abs(light - SRGB_TO_LIGHT)[in_range].max()) < NEAR_SRGB:
        return None
    # A curve must rise everywhere to be undone, and a profile's table may be flat near black and stops at white.
    least_rise = 1e-3 * KNOTS**2
    light = np.maximum.accumulate(np.where(in_range, light - light[0], KNOTS) - least_rise).clip(0) + least_rise
    ones = np.ones_like(KNOTS)
    curves = np.array([light, ones, LIGHT_TO_SRGB, SRGB_TO_LIGHT, ones, np.interp(KNOTS, light, KNOTS)])
    return Space("its colour space", tag, as_lines(curves), gamut)


@lru_cache(16)
def of_code_points(tag: str, primaries: int, transfer: int) -> Space | None:
    matrix = to_xyz(PRIMARIES.get(primaries, PRIMARIES[BT709]))
    if transfer in (PQ, HLG):
        return Space("HDR", tag, hdr_curves(transfer), gamut_of(matrix))
    return sdr_space(tag, KNOTS ** GAMMAS[transfer] if transfer in GAMMAS else SRGB_TO_LIGHT, matrix)


@lru_cache(16)
def of_gamma(tag: str, gamma: float, chromaticities: tuple[float, ...]) -> Space | None:
    with np.errstate(all="raise", under="ignore"):  # a damaged chunk can give any numbers
        return sdr_space(tag, KNOTS**gamma, to_xyz(chromaticities))


def of_png(gamma: float, chromaticities: tuple[float, ...]) -> Space | None:
    if np.allclose((gamma, *chromaticities), (USUAL_PNG_GAMMA, *PRIMARIES[BT709]), atol=NEAR_SRGB):
        return None
    return of_gamma("gamma", 1 / gamma, chromaticities)


def icc_curve(data: bytes) -> np.ndarray:
    """A profile's tone curve at `KNOTS`."""
    if data.startswith(b"curv"):
        table = np.frombuffer(data, ">u2", int.from_bytes(data[8:12]), 12)
        if len(table) > 1:
            return np.interp(KNOTS, np.linspace(0, 1, len(table)), table / 65535)
        return KNOTS ** (table[0] / 256 if len(table) else 1)
    kind = int.from_bytes(data[8:10])
    given = list(np.frombuffer(data, ">i4", (1, 3, 4, 5, 7)[kind], 12) / ICC_ONE)
    g, a, b, c, d, e, f = given + [1, 1, 0, 0, 0, 0, 0][len(given) :]  # as the ICC's specification names them
    power = np.maximum(a * KNOTS + b, 0) ** g
    return power + c if kind < 3 else np.where(KNOTS >= d, power + e, c * KNOTS + f)


@lru_cache(16)
def of_profile(profile: bytes) -> Space | None:
    count, table = int.from_bytes(profile[ICC_HEADER : ICC_HEADER + 4]), profile[ICC_HEADER + 4 :]
    entries = struct.iter_unpack(">4sII", table[: count * ICC_ENTRY])
    tags = {name: memoryview(profile)[start : start + size] for name, start, size in entries}
    if b"cicp" in tags:
        return of_code_points("icc_profile", *tags[b"cicp"][8:10])
    if b"kTRC" in tags:
        return sdr_space("icc_profile", icc_curve(bytes(tags[b"kTRC"])), to_xyz(PRIMARIES[BT709]))
    columns = [np.frombuffer(tags[name], ">i4", 3, 8) / ICC_ONE for name in (b"rXYZ", b"gXYZ", b"bXYZ")]
    return sdr_space("icc_profile", icc_curve(bytes(tags[b"gTRC"])), np.transpose(columns))


def code_points(tags: dict[str, Any]) -> tuple[int, int]:
    """The primaries and transfer for a result to state. Beside a profile they must not contradict it."""
    stated = tags.get("cicp", (BT709, SRGB))
    return (UNSPECIFIED, UNSPECIFIED) if "icc_profile" in tags and stated[1] not in (PQ, HLG) else stated


def of_tags(tags: dict[str, Any]) -> Space | None:
    """None for sRGB, which is also what a profile counts as if it is damaged or has no matrix."""
    primaries, transfer = tags.get("cicp", (UNSPECIFIED, UNSPECIFIED))
    try:
        if "icc_profile" in tags and transfer not in (PQ, HLG):
            return of_profile(tags["icc_profile"])
        if (primaries, transfer) not in ((UNSPECIFIED, UNSPECIFIED), (BT709, SRGB)):
            return of_code_points("cicp", primaries, transfer)
        if "gamma" in tags or "chromaticity" in tags:
            return of_png(tags.get("gamma", USUAL_PNG_GAMMA), tags.get("chromaticity", PRIMARIES[BT709]))
    except (LookupError, ValueError, TypeError, ArithmeticError, struct.error):
        return None
    if any(entry in tags.get("exif", b"") for entry in ADOBE_RGB_ENTRIES):
        return of_gamma("exif", ADOBE_GAMMA, ADOBE_RGB)
    return None

"""Transfer curves between stored signal and light, in the form that an `Encoding` holds them."""

import numpy as np

from .planes import CURVE_KNOTS

PQ, HLG = 16, 18  # as H.273 numbers them
REFERENCE_WHITE, HLG_PEAK = 203, 1000  # nits, from BT.2408


def as_lines(values: np.ndarray) -> np.ndarray:
    """Curves' values at `CURVE_KNOTS` -> the intercept and slope of the line between each two."""
    x = CURVE_KNOTS.astype(float)
    slope = np.diff(values) / np.diff(x)
    return np.stack([values[:, :-1] - slope * x[:-1], slope], 2).astype(np.float32)


def hdr_curves(transfer: int) -> np.ndarray:
    """The six curves of an `Encoding`, from BT.2100. Light is 1 at reference white, and SDR has a gamma of 2.4."""
    x = CURVE_KNOTS.astype(float)
    signal = np.minimum(x, 1.05)
    if transfer == PQ:
        m1, m2, c1, c2, c3, peak = 0.1593017578125, 78.84375, 0.8359375, 18.8515625, 18.6875, 10_000 / REFERENCE_WHITE
        light = peak * (np.maximum(signal ** (1 / m2) - c1, 0) / (c2 - c3 * signal ** (1 / m2))) ** (1 / m1)
        back = ((c1 + c2 * (x / peak) ** m1) / (1 + c3 * (x / peak) ** m1)) ** m2
        gain = inverse_gain = np.ones_like(x)
    else:
        a, b, c, peak = 0.17883277, 0.28466892, 0.55991073, HLG_PEAK / REFERENCE_WHITE
        light = np.where(signal < 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
        back = np.where(x < 1 / 12, np.sqrt(3 * x), a * np.log(np.maximum(12 * x - b, 0.5)) + c)
        gain, inverse_gain = peak * x**0.2, (x / peak) ** (1 / 1.2) / x
    return as_lines(np.array([light, gain, x ** (1 / 2.4), x**2.4, inverse_gain, back]))

"""What a video frame's stored values mean: pixel format, range, matrix and HDR transfer. Tags are H.273 numbers."""

import re
from functools import cache

import numpy as np
from av import VideoFormat, VideoFrame

from ..errors import MediaError
from .curves import HLG, PQ, hdr_curves
from .planes import Encoding, Planes

UNTAGGED, BT709, BT601 = 2, 1, 6
LIMITED, FULL = 1, 2
# The share of red and of blue in luma.
LUMA = {BT709: (0.2126, 0.0722), 4: (0.30, 0.11), 5: (0.299, 0.114), BT601: (0.299, 0.114), 7: (0.212, 0.087)}
LUMA |= {9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
FROM_BT2020 = [[1.660491, -0.587641, -0.072850], [-0.124550, 1.132900, -0.008349], [-0.018151, -0.100579, 1.118730]]
FROM_P3 = [[1.224940, -0.224940, 0], [-0.042057, 1.042057, 0], [-0.019638, -0.078636, 1.098274]]
GAMUTS = {BT709: np.eye(3), 12: FROM_P3}


def depth(layout: VideoFormat) -> int:
    return max(component.bits for component in layout.components)


def is_rgb(layout: VideoFormat) -> bool:
    return layout.is_rgb or layout.has_palette


def has_alpha(layout: VideoFormat) -> bool:
    return layout.has_palette or len(layout.components) in (2, 4)


def subsampling(layout: VideoFormat) -> tuple[int, int]:
    return 16 // layout.chroma_width(16), 16 // layout.chroma_height(16)


def planar(layout: VideoFormat) -> str:
    """The nearest format that has one channel a plane, in the machine's integers."""
    if re.fullmatch(r"(yuv[aj]?4\d\dp|gbra?p|gray)((9|1\d)le)?", layout.name):
        return layout.name
    alpha = "a" if has_alpha(layout) else ""
    deep = {8: "", 10: "10le"}.get(max(depth(layout), 8), "16le")
    if is_rgb(layout):
        return f"gbr{alpha}p{deep}"
    chroma = {(2, 2): 420, (2, 1): 422}.get(subsampling(layout), 444)
    return f"yuv{alpha}{chroma}p{deep}"


def matrix_of(frame: VideoFrame) -> int:
    """Players take untagged video as BT.709 from 720p up, and as BT.601 below."""
    if frame.colorspace not in (0, UNTAGGED, 3):
        return frame.colorspace
    return BT709 if frame.width >= 1280 or frame.height > 576 else BT601


def is_full_range(frame: VideoFrame) -> bool:
    usual = frame.format.is_rgb or frame.format.name.startswith(("yuvj", "gray"))
    return frame.color_range == FULL or (usual and frame.color_range != LIMITED)


@cache
def encoding(bits: int, matrix: int | None, full: bool, transfer: int, primaries: int) -> Encoding:
    """`matrix` is None for RGB."""
    peak, step = 2**bits - 1, 2 ** (bits - 8)
    luma, chroma, black = (peak, peak, 0) if full else (219 * step, 224 * step, 16 * step)
    if matrix is None:
        rows, offsets = luma * np.eye(3), [black] * 3
    elif matrix in LUMA:
        red, blue = LUMA[matrix]
        y = np.array([red, 1 - red - blue, blue])
        rows = np.array([luma * y, chroma * ((0, 0, 1) - y) / (2 - 2 * blue), chroma * ((1, 0, 0) - y) / (2 - 2 * red)])
        offsets = [black, 128 * step, 128 * step]
    else:
        raise MediaError(f"video with colour matrix {matrix} (YCgCo, ICtCp or the like) is not supported")
    plain = Encoding.of(np.column_stack([rows, offsets]), peak)
    if transfer not in (PQ, HLG):
        return plain
    gamut = np.array(GAMUTS.get(primaries, FROM_BT2020))
    return plain._replace(curves=hdr_curves(transfer), gamut=np.array([gamut, np.linalg.inv(gamut)], np.float32))


def arrays(frame: VideoFrame) -> list[np.ndarray]:
    """Views of a planar frame's planes, with their padding."""
    kind = np.uint8 if depth(frame.format) <= 8 else np.uint16
    return [np.frombuffer(plane, kind).reshape(plane.height, -1) for plane in frame.planes]  # type: ignore[call-overload]


def planes(frame: VideoFrame) -> Planes:
    """A view of a planar frame's colours. Alpha is not among them, so it is never changed."""
    layout, found = frame.format, arrays(frame)
    matrix = None if layout.is_rgb else matrix_of(frame)
    meaning = encoding(depth(layout), matrix, is_full_range(frame), frame.color_trc, frame.color_primaries)
    if len(found) == 1:  # grey stays grey: it gets neutral chroma, which is thrown away
        found += [np.full_like(found[0], 2 ** (depth(layout) - 1)) for _ in range(2)]
    order, chroma = (2, 0, 1) if layout.is_rgb else (0, 1, 2), subsampling(layout)
    fields = bool(frame.interlaced_frame) and chroma[1] == 2 and frame.height % 4 == 0
    return Planes(tuple(found[c] for c in order), frame.width, frame.height, meaning, chroma, fields)

"""The MP4 boxes that ffmpeg drops: the camera's own (GoPro's identity and settings) and 360-degree projections."""

import mmap
import struct
from collections.abc import Iterator
from pathlib import Path

Box = tuple[bytes, bytes]  # its type and contents
SAMPLE_ENTRY = 78  # bytes of a video sample entry before its boxes
PROJECTION = (b"st3d", b"sv3d", b"uuid")


def spans(data: bytes | mmap.mmap) -> Iterator[tuple[bytes, int, int, int]]:
    """Each whole box's type, and where it begins, where its contents begin and where it ends."""
    at = 0
    while at + 8 <= len(data):
        size, kind, header = *struct.unpack_from(">I4s", data, at), 8
        if size == 1:
            size, header = int.from_bytes(data[at + 8 : at + 16]), 16
        if size < header or at + size > len(data):
            return
        yield kind, at, at + header, at + size
        at += size


def parse(data: bytes) -> list[Box]:
    return [(kind, data[begin:end]) for kind, _, begin, end in spans(data)]


def pack(boxes: list[Box]) -> bytes:
    return b"".join(struct.pack(">I4s", len(contents) + 8, kind) + contents for kind, contents in boxes)


def find(data: bytes, *path: bytes) -> bytes:
    """The contents of the first box down `path`, or nothing."""
    for step in path:
        data = next((contents for kind, contents in parse(data) if kind == step), b"")
    return data


def put(data: bytes, path: list[bytes], contents: bytes) -> bytes:
    """`data` with the first box down `path` replaced, or added."""
    if not path:
        return contents
    boxes = parse(data)
    place = next((index for index, (kind, _) in enumerate(boxes) if kind == path[0]), len(boxes))
    boxes[place : place + 1] = [(path[0], put(find(data, path[0]), path[1:], contents))]
    return pack(boxes)


def read_moov(path: Path) -> tuple[int, bytes]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return next(((at, data[begin:end]) for kind, at, begin, end in spans(data) if kind == b"moov"), (0, b""))


def graft(source: Path, output: Path, cut: bool) -> None:
    """Copy them into `output`, whose index is its last box and whose first track is the picture."""
    (_, theirs), (at, ours) = read_moov(source), read_moov(output)
    stale = (b"meta", b"chpl", *[b"HMMT"] * cut)  # ffmpeg has rewritten the first two; the last holds highlights' times
    if camera := [box for box in parse(find(theirs, b"udta")) if box[0] not in stale]:
        written = [box for box in parse(find(ours, b"udta")) if box[0] not in dict(camera)]
        ours = put(ours, [b"udta"], pack(camera + written))

    tracks = (track for kind, track in parse(theirs) if kind == b"trak")
    picture = next((track for track in tracks if find(track, b"mdia", b"hdlr")[8:12] == b"vide"), b"")
    path = [b"trak", b"mdia", b"minf", b"stbl", b"stsd"]
    entries = parse(find(picture, *path[1:])[8:])
    if projection := [box for _, entry in entries[:1] for box in parse(entry[SAMPLE_ENTRY:]) if box[0] in PROJECTION]:
        table = find(ours, *path)
        kind, entry = parse(table[8:])[0]
        entry = entry[:SAMPLE_ENTRY] + pack(parse(entry[SAMPLE_ENTRY:]) + projection)
        ours = put(ours, path, table[:8] + pack([(kind, entry)]))
    ours = put(ours, [b"trak"], find(ours, b"trak") + pack([box for box in parse(picture) if box[0] in PROJECTION]))
    with output.open("r+b") as file:
        file.seek(at)
        file.write(pack([(b"moov", ours)]))
        file.truncate()

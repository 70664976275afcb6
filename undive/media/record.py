"""The line in a result's own metadata that says that undive made it. It has a tag of its own, so it replaces none."""

import io
from pathlib import Path
from typing import IO

from . import boxes
from .boxes import VERSION

TAG = "undive"
# In MP4 and MOV it is a free-form item of the iTunes list: the one named tag that can stand beside Apple's keys.
LIST_HANDLER = VERSION + bytes(4) + b"mdirappl" + bytes(9)
UTF8_TEXT = (1).to_bytes(4) + bytes(4)
ITEM_START = boxes.pack([(b"mean", VERSION + b"com.apple.iTunes"), (b"name", VERSION + TAG.encode())])
# Matroska's element numbers.
EBML, SEGMENT, CLUSTER, TAGS = 0x1A45DFA3, 0x18538067, 0x1F43B675, 0x1254C367
TAG_STEPS, TAG_NAME, TAG_STRING = (SEGMENT, TAGS, 0x7373, 0x67C8), 0x45A3, 0x4487


def is_item_list(box: boxes.Box) -> bool:
    return box[0] == b"meta" and boxes.find(box[1][len(VERSION) :], b"hdlr")[8:12] == b"mdir"


def stamp(moov: bytes, record: str) -> bytes:
    """The index of an MP4 or MOV with this record in place of any earlier one."""
    udta = boxes.find(moov, b"udta")
    entries = boxes.parse(udta)
    if not any(map(is_item_list, entries)):
        if not record:
            return moov
        entries.append((b"meta", VERSION + boxes.pack([(b"hdlr", LIST_HANDLER)])))
    place = next(index for index, entry in enumerate(entries) if is_item_list(entry))
    meta = entries[place][1][len(VERSION) :]
    items = [item for item in boxes.parse(boxes.find(meta, b"ilst")) if not item[1].startswith(ITEM_START)]
    if record:
        items.append((b"----", ITEM_START + boxes.pack([(b"data", UTF8_TEXT + record.encode())])))
    entries[place] = (b"meta", VERSION + boxes.put(meta, [b"ilst"], boxes.pack(items)))
    others = [box for box in boxes.parse(moov) if box != (b"udta", udta)]
    udta = boxes.pack(entries) + boxes.tail(udta)
    return boxes.pack([*others, (b"udta", udta)]) + boxes.tail(moov)  # FFmpeg reads the item only after the tracks


def stamp_file(path: Path, record: str) -> None:
    """For an MP4 or MOV that FFmpeg has just written."""
    with path.open("r+b") as file:
        boxes.replace_index(file, stamp(boxes.load(file, b"moov"), record))


def in_mp4(file: IO[bytes]) -> bytes:
    if not boxes.locate(file, b"mdat"):  # cut off after its index
        return b""
    for _, meta in filter(is_item_list, boxes.parse(boxes.load(file, b"moov", b"udta"))):
        for item in boxes.every(boxes.find(meta[len(VERSION) :], b"ilst"), b"----"):
            if item.startswith(ITEM_START):
                return boxes.find(item, b"data")[len(UTF8_TEXT) :]
    return b""


def ebml_number(file: IO[bytes]) -> tuple[int, int]:
    """A number with its marker bit, and without it. The marker's place gives the length."""
    first = file.read(1)
    length = 9 - int.from_bytes(first).bit_length()
    marked = int.from_bytes(first + file.read(length - 1))
    return marked, marked % 2 ** (7 * length)


def in_matroska(file: IO[bytes]) -> bytes:
    """FFmpeg writes the tags before the first frames."""
    size, name = file.seek(0, io.SEEK_END), b""
    file.seek(0)
    while file.tell() < size:
        element, length = ebml_number(file)[0], ebml_number(file)[1]
        if element in (0, CLUSTER) or file.tell() + length > size:
            break
        if element == TAG_STRING and name.lower() == TAG.encode():
            return file.read(length)
        if element == TAG_NAME:
            name = file.read(length)
        elif element not in TAG_STEPS:
            file.seek(length, io.SEEK_CUR)
    return b""


def read_record(path: Path) -> str:
    """A video's record; "" if it has none, or is unreadable or cut short. Only headers are read."""
    try:
        if not path.is_file():  # opening a pipe could wait for ever
            return ""
        with path.open("rb") as file:
            found = in_matroska(file) if int.from_bytes(file.read(4)) == EBML else in_mp4(file)
    except OSError:
        return ""
    return found.decode(errors="replace")

"""When a recording was made, by its timecode and by the date that camcorders write into the picture itself."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone

import av

from .source import Source

AVCHD_NOTES = bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM"  # then a count, and entries of five bytes
AVCHD_DATE, AVCHD_TIME = 0x18, 0x19
WEST, UNKNOWN_ZONE, HALF_HOURS = 0x20, 0x80, 0x1F  # bits of the date's first byte
DV_BLOCK, DV_NOTES = 80, (3, 4, 5)  # bytes in a block, and which blocks of a frame hold notes
DV_DATE, DV_TIME = 0x62, 0x63
DV_MASKS = (0xFF, 0x1F, 0x3F, 0x3F, 0x7F, 0x7F)  # year to second


def advance(timecode: str, seconds: float, rate: float) -> str:
    """The SMPTE timecode `seconds` later. A semicolon marks the kind that drops frame numbers."""
    if not (parts := re.fullmatch(r"(\d+):(\d+):(\d+)([:;.])(\d+)", timecode)) or not seconds:
        return timecode
    nominal, minutes = max(round(rate), 1), int(parts[1]) * 60 + int(parts[2])
    dropped = 0 if parts[4] == ":" else nominal // 15  # in nine minutes out of ten
    count = (minutes * 60 + int(parts[3])) * nominal + int(parts[5]) - dropped * (minutes - minutes // 10)
    count += round(seconds * rate)
    tens, rest = divmod(count, 600 * nominal - 9 * dropped)
    count += dropped * (9 * tens + max(rest - dropped, 0) // (60 * nominal - dropped))
    whole, frame = divmod(count, nominal)
    return f"{whole // 3600 % 24:02}:{whole // 60 % 60:02}:{whole % 60:02}{parts[4]}{frame:02}"


def avchd_date(packet: bytes) -> datetime:
    notes = packet.partition(AVCHD_NOTES)[2].replace(b"\0\0\3", b"\0\0")  # H.264 breaks up runs of zeros
    entries = {notes[at]: notes[at + 1 : at + 5] for at in range(1, 5 * notes[0], 5)}
    zone, digits = entries[AVCHD_DATE][0], entries[AVCHD_DATE][1:] + entries[AVCHD_TIME]
    offset = timedelta(minutes=30 * (zone & HALF_HOURS))
    date = datetime.strptime(digits.hex(), "%Y%m%d%H%M%S")
    return date if zone & UNKNOWN_ZONE else date.replace(tzinfo=timezone(-offset if zone & WEST else offset))


def dv_date(packet: bytes) -> datetime:
    starts = (block * DV_BLOCK + at for block in DV_NOTES for at in range(3, DV_BLOCK - 5, 5))
    entries = {packet[at]: packet[at + 4 : at + 1 : -1] for at in starts}
    digits = bytes(value & mask for value, mask in zip(entries[DV_DATE] + entries[DV_TIME], DV_MASKS, strict=True))
    return datetime.strptime(digits.hex(), "%y%m%d%H%M%S")


def camcorder_tags(source: Source) -> dict[str, str]:
    """The date of an AVCHD or DV recording as tags. `creation_time` is the camera's own clock; `date` adds its zone."""
    reader = {"h264": avchd_date, "dvvideo": dv_date}.get(source.stream.codec_context.name)
    if reader and "creation_time" not in source.container.metadata:
        with suppress(av.FFmpegError, LookupError, ValueError), source.open() as container:  # most have no date
            date = reader(bytes(next(container.demux(container.streams[source.stream.index]))))
            return {"creation_time": f"{date:%Y-%m-%dT%H:%M:%S}Z", "date": f"{date:%Y-%m-%dT%H:%M:%S%z}"}
    return {}

"""The new picture's track: its times, and its place in the camera's track."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import IO

import numpy as np

from .. import boxes
from .headers import NORMAL_SPEED, Edit, Header, read_edits
from .samples import Runs
from .track import STBL, Track

FIXED_FIELDS = 78  # the bytes of a picture's description before its boxes
SIZE = slice(24, 28)  # width and height, among them
SHAPE = 44  # the bytes of matrix, width and height with which `tkhd` ends
SECOND_EYE = b"lhvC"
# What describes the old coding, and so goes with it. Everything else in a description is about the scene, and stays.
CODING = (
    *(b"avcC", b"hvcC", b"av1C", b"vpcC", b"vvcC", b"apvC", b"esds", b"glbl", b"d263", b"m4ds", b"jp2h", b"btrt"),
    *(b"dvcC", b"dvvC", b"dvwC", b"hvcE", b"avcE", SECOND_EYE, b"vexu", b"fiel", b"ACLR", b"APRG", b"ARES", b"ADHR"),
)
GEOMETRY = (b"clap", b"tapt", b"st3d", b"sv3d", b"uuid")  # untrue of a picture of another size


def tracks_in(file: IO[bytes]) -> list[Track]:
    """Those of a file that we have just written."""
    moov = boxes.load(file, b"moov")
    timescale = Header.read(boxes.find(moov, b"mvhd")).number
    return [Track.read(file, trak, timescale, []) for trak in boxes.every(moov, b"trak")]


def describe(trak: bytes, description: boxes.Box) -> bytes:
    return boxes.put(trak, [*STBL, b"stsd"], boxes.VERSION + (1).to_bytes(4) + boxes.pack([description]))


def index_of(moov: bytes, track: Track, shown: np.ndarray, start: Fraction, end: Fraction) -> bytes:
    """`moov` for a picture that lasts from `start` to `end` seconds, whose samples are `shown` at these ticks.

    A track's length is the sum of the steps between its decoding times. With B-frames, encoders take those from the
    times of earlier frames, so at an uneven rate the sum is wrong. Here the steps become those between showing times.
    """
    in_order = np.sort(shown)
    lead = int((in_order - shown).max())  # no frame may be shown before it is decoded
    steps = np.diff(in_order, append=in_order[0] + round((end - start) * track.timescale))
    samples = replace(track.samples, durations=Runs.of(steps.clip(1)), delays=Runs.of(shown - in_order + lead))
    track = replace(track, samples=samples, edits=[Edit(start, end, lead)], changed=True)
    if start < 0:  # by rounding
        track = track.moved(-start)

    mvhd = Header.read(boxes.find(moov, b"mvhd"))
    trak = track.packed(samples.offsets, samples.offsets[-1] > boxes.LARGEST_32_BIT, mvhd.number)
    mvhd = mvhd._replace(duration=Header.read(boxes.find(trak, b"tkhd"), of_track=True).duration)
    return boxes.put(boxes.put(moov, [b"trak"], trak), [b"mvhd"], mvhd.packed())


def settle(path: Path, start: Fraction, end: Fraction, more: list[boxes.Box]) -> None:
    """Make a newly encoded picture last from `start` to `end` seconds, and add `more` to its description."""
    with path.open("r+b") as file:
        (track,), moov = tracks_in(file), boxes.load(file, b"moov")
        kind, description = track.description
        trak = describe(track.trak, (kind, description[:FIXED_FIELDS] + boxes.pack(more) + description[FIXED_FIELDS:]))
        boxes.replace_index(file, index_of(moov, replace(track, trak=trak), track.samples.showing_times(), start, end))


def last_frame(path: Path) -> tuple[float, float]:
    """The seconds at which a settled picture's last frame begins and ends."""
    with path.open("rb") as file:
        track = tracks_in(file)[0]
    end = float(track.edits[0].start) + track.samples.duration / track.timescale
    return end - int(track.samples.durations.values[-1]) / track.timescale, end


def in_place_of(trak: bytes, picture: Track) -> tuple[Track, list[str]]:
    """The camera's track with `picture` for its samples, and what that loses."""
    _, old = boxes.parse(boxes.find(trak, *STBL, b"stsd")[8:])[0]
    (kind, new), lost = picture.description, []
    ours, theirs = boxes.parse(new[FIXED_FIELDS:]), boxes.parse(old[FIXED_FIELDS:])
    if SECOND_EYE in dict(theirs):
        lost.append("the second eye of spatial video")
    if any(edit.speed != NORMAL_SPEED for edit in read_edits(boxes.find(trak, b"edts", b"elst"), 1)):
        lost.append("the picture's changes of speed")

    replaced = {*CODING, *dict(ours), b"colr"}
    if old[SIZE] != new[SIZE]:
        if {b"clap", b"sv3d", b"uuid"} & dict(theirs + boxes.parse(trak)).keys():
            lost.append("the clean aperture or projection (the picture's size changed)")
        replaced |= {*GEOMETRY, b"pasp"}
        tkhd = boxes.find(trak, b"tkhd")[:-SHAPE] + boxes.find(picture.trak, b"tkhd")[-SHAPE:]
        trak = boxes.put(boxes.without(trak, GEOMETRY), [b"tkhd"], tkhd)
    profiles = [box for box in theirs if box[0] == b"colr" and box[1][:4] in (b"prof", b"rICC")]
    kept = [box for box in theirs if box[0] not in replaced] + profiles
    trak = boxes.put(trak, STBL, boxes.find(picture.trak, *STBL))
    trak = describe(trak, (kind, new[:FIXED_FIELDS] + boxes.pack(ours + kept)))
    return replace(picture, trak=trak, changed=True), lost

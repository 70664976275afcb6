"""The finished file: the new picture, with the source's sound, subtitles, telemetry, chapters and tags beside it."""

import errno
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from av.stream import Discard, Disposition
from imageio_ffmpeg import get_ffmpeg_exe

from ..errors import MediaError
from .boxes import graft
from .files import CONTAINERS
from .record import TAG, stamp_file
from .record import read_record as read_record
from .source import GUARDS, LONGEST_GAP, Reading, Source, url

CONVERTED = {
    "audio": {"mp4": "aac", "mov": "pcm_s24le", "matroska": "pcm_s24le", "webm": "libopus"},
    "subtitle": {"mp4": "mov_text", "mov": "mov_text", "matroska": "srt", "webm": "webvtt"},
}
# ffmpeg copies these without complaint into a track that players cannot decode.
UNPLAYABLE = {"pcm_bluray", "pcm_dvd"}
NOT_IN_MP4 = {"vorbis", "wmav2", "ass", "ssa", "subrip"}
# Carries sound across a jump of the clock, as the decoder does the picture.
CONTINUE = (
    rf"setts=ts=if(N\,PREV_OUTDTS+if(between((DTS-PREV_INDTS)*TB\,0\,{LONGEST_GAP})\,DTS-PREV_INDTS\,DURATION)\,DTS)"
)


def ffmpeg(*arguments: str) -> None:
    command = [get_ffmpeg_exe(), "-nostdin", "-y", "-v", "error", *arguments]
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, restore_signals=False)
    if done.returncode:
        text = done.stderr.decode(errors="replace")
        for code in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            if os.strerror(code) in text:
                raise OSError(code, os.strerror(code))
        raise MediaError("ffmpeg could not write the container: " + re.sub(r"\[.*?\] ", "", text).partition("\n")[0])


def advance(timecode: str, seconds: float, rate: float) -> str:
    """The SMPTE timecode `seconds` later. A semicolon marks the kind that drops frame numbers."""
    if not (parts := re.fullmatch(r"(\d+):(\d+):(\d+)([:;.])(\d+)", timecode)) or not seconds:
        return timecode
    nominal, minutes = max(round(rate), 1), int(parts[1]) * 60 + int(parts[2])
    dropped = nominal // 15 * (parts[4] != ":")
    count = (minutes * 60 + int(parts[3])) * nominal + int(parts[5]) - dropped * (minutes - minutes // 10)
    count += round(seconds * rate)
    tens, rest = divmod(count, 600 * nominal - 9 * dropped)
    count += dropped * (9 * tens + max(rest - dropped, 0) // (60 * nominal - dropped))
    whole, frame = divmod(count, nominal)
    return f"{whole // 3600 % 24:02}:{whole // 60 % 60:02}:{whole % 60:02}{parts[4]}{frame:02}"


class Container:
    """Tries the source's other tracks in the output's format at once, so that nothing fails after the encode."""

    def __init__(self, source: Source, output: Path) -> None:
        self.source, self.output, self.form = source, output, CONTAINERS[output.suffix.lower()]
        self.guards = [word for name, value in GUARDS.items() for word in (f"-{name}", value)]
        self.tracks: list[tuple[Any, str]] = []  # with the codec of each, or "copy"
        self.lost: list[str] = []
        tried: dict[tuple[str, str], str | None] = {}
        for track in source.container.streams:
            if track.index == source.stream.index or self.rebuilt(track):
                continue
            name = track.codec_context.codec.canonical_name if track.codec_context else getattr(track, "name", "") or ""
            if (track.type, name) not in tried:
                tried[track.type, name] = next((c for c in self.candidates(track, name) if self.holds(track, c)), None)
            codec, label = tried[track.type, name], track.metadata.get("handler_name", "").strip(" \t\v\x10") or name
            if codec:
                self.tracks.append((track, codec))
            if not codec:
                self.lost.append(f"{track.type} track {track.index}" + f" ({label})" * bool(label))
            elif codec != "copy" and track.type == "audio":
                self.lost.append(f"the {name} coding of audio track {track.index} (now {codec})")

    @staticmethod
    def rebuilt(track: Any) -> bool:
        """Timecode and chapter tracks, which ffmpeg writes anew from the tags."""
        if track.type != "data":
            return False
        return track.discard == Discard.all if track.name == "bin_data" else "timecode" in track.metadata

    def candidates(self, track: Any, name: str) -> list[str]:
        if track.type == "video":
            return ["copy"] * bool(track.disposition & Disposition.attached_pic and self.form != "mov")
        if track.type == "data":
            return ["copy"] * (name == "bin_data" and not self.source.streamed)
        playable = name not in UNPLAYABLE and not (self.form in ("mp4", "mov") and name in NOT_IN_MP4)
        return ["copy"] * playable + ([CONVERTED[track.type][self.form]] if track.type in CONVERTED else [])

    def holds(self, track: Any, codec: str) -> bool:
        source = "-i", url(self.source.path), "-map", f"0:{track.index}"
        try:
            ffmpeg(*self.guards, *source, "-c", codec, "-t", "1", "-frames", "40", "-f", self.form, url(self.output))
        except MediaError:
            return False
        return True

    def write(self, picture: Path, duration: float, reading: Reading, record: str = "") -> None:
        """Join `picture`, which ends at `duration` seconds, with the rest. Damage in the rest does not lose it."""
        try:
            self.join(picture, duration, reading, record)
        except MediaError:
            if not self.tracks:
                raise
            self.lost += [f"{track.type} track {track.index} (it could not be copied)" for track, _ in self.tracks]
            self.tracks, reading.damaged = [], True
            self.join(picture, duration, reading, record)

    def join(self, picture: Path, duration: float, reading: Reading, record: str) -> None:
        source, shift = self.source, ["-itsoffset", f"{-self.source.origin:.6f}"]
        if source.cut:
            shift += ["-ss", f"{source.origin - (source.container.start_time or 0) / 1e6:.6f}"]
        command = ["-copyts", "-i", url(picture), *self.guards, *shift, "-i", url(source.path)]
        command += ["-map", "0:v", "-c:0", "copy", "-map_metadata", "1", "-map_chapters", "1"]
        command += ["-map_metadata:s:0", f"1:s:{source.stream.index}", "-metadata:s:0", "encoder="]
        for place, (track, codec) in enumerate(self.tracks, 1):
            flags = "+".join(flag.name or "" for flag in Disposition if track.disposition & flag) or "0"
            command += ["-map", f"1:{track.index}", f"-c:{place}", codec, f"-disposition:{place}", flags]
            command += [f"-map_metadata:s:{place}", f"1:s:{track.index}"]
            command += [f"-b:{place}", f"{128 * track.channels}k"] if codec in ("aac", "libopus") else []
            command += [f"-copypriorss:{place}", "0"] * (source.cut and track.type != "video")
        command += ["-t", f"{duration:.6f}"] * source.cut + ["-bsf:a", CONTINUE] * reading.restarted

        tags = [source.container.metadata, *(track.metadata for track in source.container.streams)]
        if timecode := next((found["timecode"] for found in tags if "timecode" in found), None):
            timecode = advance(timecode, source.cut * (source.origin - source.zero), float(source.rate))
            command += ["-metadata", "timecode=", "-metadata:s:0", f"timecode={timecode}"]
        if self.form in ("mp4", "mov"):
            command += ["-movie_timescale", "720000"]
            if any(key.startswith("com.") for key in tags[0]):  # Apple's and Android's keys, GPS among them
                command += ["-movflags", "use_metadata_tags"]
        command += ["-metadata", f"{TAG}={'' if self.form in ('mp4', 'mov') else record}"]
        ffmpeg(*command, "-max_interleave_delta", "60000000", "-f", self.form, url(self.output))
        if self.form in ("mp4", "mov") and source.container.format.name.startswith("mov"):
            graft(source.path, self.output, source.cut)
        if self.form in ("mp4", "mov"):
            stamp_file(self.output, record)

"""Carrying tracks from one kind of container into another, with FFmpeg."""

import errno
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import av
from av.stream import Disposition
from imageio_ffmpeg import get_ffmpeg_exe

from ..errors import MediaError
from .clocks import advance, camcorder_tags
from .encoder import TIMESCALE
from .files import CONTAINERS
from .mp4.picture import last_frame
from .record import TAG, stamp_file
from .source import GUARDS, LONGEST_GAP, Reading, Source, url

CONVERTED = {
    "audio": {"mp4": "aac", "mov": "pcm_s24le", "matroska": "pcm_s24le", "webm": "libopus"},
    "subtitle": {"mp4": "mov_text", "mov": "mov_text", "matroska": "srt", "webm": "webvtt"},
}
# ffmpeg copies these without complaint into a track that players cannot decode.
UNPLAYABLE = {"pcm_bluray", "pcm_dvd"}
NOT_IN_MP4 = {"vorbis", "wmav1", "wmav2", "wmapro", "nellymoser", "speex", "ass", "ssa", "subrip"}
STYLED = {"ass", "ssa"}  # subtitles with places and fonts of their own
KILOBITS_A_CHANNEL = 128
MARGIN = 1  # seconds
TRIAL = ("-t", "1", "-frames", "40")
LONGEST_WAIT = ("-max_interleave_delta", "60000000")  # microseconds for which a sparse track may hold up the others
# Carries sound across a jump of the clock, as the decoder does the picture.
CONTINUE = (
    rf"setts=ts=if(N\,PREV_OUTDTS+if(between((DTS-PREV_INDTS)*TB\,0\,{LONGEST_GAP})\,DTS-PREV_INDTS\,DURATION)\,DTS)"
)


def ffmpeg(source: Source, *arguments: str) -> None:
    """Run it with the source's open file for standard input, as the name may have changed."""
    source.file.seek(0)
    command = [get_ffmpeg_exe(), "-nostdin", "-y", "-v", "error", *arguments]
    done = subprocess.run(command, capture_output=True, stdin=source.file, restore_signals=False)
    if done.returncode:
        text = done.stderr.decode(errors="replace")
        for code in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            if os.strerror(code) in text:
                raise OSError(code, os.strerror(code))
        raise MediaError("ffmpeg could not write the container: " + re.sub(r"\[.*?\] ", "", text).partition("\n")[0])


def words(options: dict[str, str]) -> list[str]:
    return [word for name, value in options.items() for word in (f"-{name}", value)]


def coding(track: Any) -> str:
    return track.codec_context.codec.canonical_name if track.codec_context else getattr(track, "name", "") or ""


def timed_by_showing(picture: Path) -> str:
    """A filter that makes the picture end when it does. MP4 gives frames the steps between their decoding times."""
    last, end = last_frame(picture)
    is_last, left = rf"gte((PTS+0.5)*TB\,{last})", f"round({end}/TB-PTS)"
    return rf"setts=pts=PTS:dts=DTS:duration=if({is_last}\,{left}\,min(DURATION\,{left}))"


class Remux:
    """Tries each of `tracks` in the output's format at once, so that nothing fails after the encode."""

    def __init__(self, source: Source, output: Path, tracks: list[Any]) -> None:
        self.source, self.output, self.form = source, output, CONTAINERS[output.suffix.lower()]
        self.input = [*words(GUARDS), "-f", source.container.format.name.partition(",")[0], "-i", "fd:"]
        self.tracks: list[tuple[Any, str]] = []  # with the codec of each, or "copy"
        self.refused: list[Any] = []
        tried: dict[tuple[str, str], str | None] = {}
        for track in tracks:
            if (kind := (track.type, coding(track))) not in tried:
                tried[kind] = next((codec for codec in self.candidates(track) if self.holds(track, codec)), None)
            if codec := tried[kind]:
                self.tracks.append((track, codec))
            else:
                self.refused.append(track)

    def candidates(self, track: Any) -> list[str]:
        name, converted = coding(track), [CONVERTED[track.type][self.form]] if track.type in CONVERTED else []
        if track.type == "video":
            copies = track.disposition & Disposition.attached_pic and self.form != "mov"
        elif track.type == "data":
            copies = name == "bin_data" and not self.source.streamed
        else:
            copies = name not in UNPLAYABLE and not (self.form in ("mp4", "mov") and name in NOT_IN_MP4)
        return ["copy", *converted] if copies else converted

    def holds(self, track: Any, codec: str) -> bool:
        try:
            self.run(*self.input, "-map", f"0:{track.index}", "-c", codec, *TRIAL)
        except MediaError:
            return False
        return True

    def run(self, *arguments: str) -> None:
        timescale = words(TIMESCALE) if self.form in ("mp4", "mov") else []
        ffmpeg(self.source, *arguments, *timescale, *LONGEST_WAIT, "-f", self.form, url(self.output))

    def recoded(self) -> list[str]:
        lost = []
        for track, codec in self.tracks:
            if codec != "copy" and track.type == "audio":
                lost.append(f"the {coding(track)} coding of audio track {track.index} (now {codec})")
            elif codec != "copy" and coding(track) in STYLED:
                lost.append(f"the styles of subtitle track {track.index} (now {codec})")
        return lost

    def copying(self, first_place: int) -> list[str]:
        """The words that copy the tracks from the first input to `first_place` on."""
        command = []
        for place, (track, codec) in enumerate(self.tracks, first_place):
            flags = "+".join(flag.name or "" for flag in Disposition if track.disposition & flag) or "0"
            command += ["-map", f"0:{track.index}", f"-c:{place}", codec, f"-disposition:{place}", flags]
            command += [f"-map_metadata:s:{place}", f"0:s:{track.index}"]
            if codec in ("aac", "libopus"):
                command += [f"-b:{place}", f"{KILOBITS_A_CHANNEL * track.codec_context.channels}k"]
        return command

    def seeking(self, time: float) -> list[str]:
        """To a time on the source's clock."""
        return ["-ss", f"{max(time - (self.source.container.start_time or 0) / av.time_base, 0):.6f}"]

    def write_tracks(self, duration: float) -> None:
        """The tracks alone, on the source's clock. For a piece they have a margin, so that they can be cut exactly."""
        piece = [*self.seeking(self.source.origin - MARGIN), "-t", f"{duration + 2 * MARGIN:.6f}"]
        opening = [*piece, *self.input] if self.source.cut else self.input
        self.run("-copyts", *opening, *self.copying(first_place=0), "-map_chapters", "-1")

    def write(self, picture: Path, duration: float, reading: Reading, record: str) -> None:
        """`picture`, then the tracks, with the source's chapters and tags."""
        source, copying = self.source, self.copying(first_place=1)
        command = ["-copyts", "-itsoffset", f"{-source.origin:.6f}"]
        if source.cut:
            command += [*self.seeking(source.origin), "-noaccurate_seek"]  # whose trimming overlooks the offset
            for place, (track, codec) in enumerate(self.tracks, 1):
                if track.type == "audio" and codec != "copy":
                    copying += [f"-filter:{place}", "atrim=start=0"]
            copying += ["-t", f"{duration:.6f}", "-copypriorss", "0", "-copypriorss:v", "1"]
        if reading.restarted:
            copying += ["-bsf:a", CONTINUE]
        command += [*self.input, "-i", url(picture), "-map", "1:v", "-c:0", "copy", "-bsf:0", timed_by_showing(picture)]
        command += ["-map_metadata", "0", "-map_chapters", "0", "-map_metadata:s:0", f"0:s:{source.stream.index}"]
        command += ["-metadata:s:0", "encoder=", *copying]

        boxed = self.form in ("mp4", "mov")
        tags = camcorder_tags(source) | {TAG: "" if boxed else record}
        found = [source.container.metadata, *(track.metadata for track in source.container.streams)]
        if timecode := next((own["timecode"] for own in found if "timecode" in own), None):
            timecode = advance(timecode, source.origin - source.zero, float(source.rate))
            command += ["-metadata", "timecode=", "-metadata:s:0", f"timecode={timecode}"]
        if boxed and any(key.startswith("com.") for key in found[0]):  # Apple's and Android's keys, GPS among them
            command += ["-movflags", "use_metadata_tags"]
        self.run(*command, *(word for name, value in tags.items() for word in ("-metadata", f"{name}={value}")))
        if boxed:
            stamp_file(self.output, record)

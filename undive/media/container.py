"""The finished file: the new picture, with everything else that the source had, or the name of what cannot be kept.

From MP4 or MOV to either, the source's boxes are copied as they are. Otherwise FFmpeg carries the tracks.
"""

import math
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from av.stream import Discard

from ..errors import MediaError
from . import boxes
from .clocks import camcorder_tags
from .files import CONTAINERS
from .mp4.movie import UNREADABLE, Movie
from .mp4.picture import tracks_in
from .mp4.track import PICTURE, TIMECODE, handler_of
from .record import read_record as read_record
from .remux import Remux, coding
from .source import Reading, Source

IN_BOTH = (b"mp4a", b"ac-3", b"ec-3", b"alac")  # sound whose plain description MP4 and MOV share
SOUND_VERSION = slice(8, 10)  # in that description; only QuickTime has versions above 0
DAMAGED_INDEX = "the camera's own boxes (their index is damaged)"


def label(track: Any) -> str:
    name = track.metadata.get("handler_name", "").strip(" \t\v\x10") or coding(track)
    return f"{track.type} track {track.index} ({name})" if name else f"{track.type} track {track.index}"


class Container:
    """Settles before the encode how each of the source's tracks gets into `output`."""

    def __init__(self, source: Source, output: Path) -> None:
        self.source, self.output, self.form = source, output, CONTAINERS[output.suffix.lower()]
        self.lost: list[str] = []
        self.movie: Movie | None = None
        if source.container.format.name.startswith("mov"):
            with suppress(*UNREADABLE):
                self.movie = Movie(source.file)
            if not self.movie or source.stream.id not in self.movie.traks:
                self.movie, self.lost = None, [DAMAGED_INDEX]
        self.crossing = CONTAINERS.get(source.path.suffix.lower()) != self.form
        self.boxed = self.movie is not None and self.form in ("mp4", "mov")
        self.lenses = list(source.other_lenses()) if self.boxed else []  # each needs a picture of its own
        self.remux = self.plan()

    def plan(self) -> Remux:
        others = [track for track in self.source.container.streams if track is not self.source.stream]
        if self.boxed:
            sounds = [track for track in others if self.needs_new_description(track)]
            return Remux(self.source, self.output.with_stem("sound"), sounds)
        return Remux(self.source, self.output, [track for track in others if not self.is_rebuilt(track)])

    def needs_new_description(self, track: Any) -> bool:
        """Sound that MP4 and MOV describe differently, or whose tables only FFmpeg can read."""
        if not self.movie or track.type != "audio" or not track.codec_context or track.id not in self.movie.traks:
            return False
        if track.id not in self.movie.tracks:
            return True
        kind, description = self.movie.tracks[track.id].description
        return self.crossing and (kind not in IN_BOTH or any(description[SOUND_VERSION]))

    def is_rebuilt(self, track: Any) -> bool:
        """Timecode and chapter tracks, which FFmpeg writes anew from the tags, and a DVD's aids to seeking."""
        if track.type != "data":
            return False
        if self.movie and handler_of(self.movie.traks.get(track.id, b"")) == TIMECODE:
            return True
        return track.name == "dvd_nav_packet" or (track.name == "bin_data" and track.discard == Discard.all)

    def unenhanced(self) -> list[str]:
        """The video tracks that are copied with the colours that they had."""
        if not (self.boxed and self.movie):
            return []
        enhanced = {lens.stream.id for lens in (self.source, *self.lenses)}
        videos = (number for number, track in self.movie.tracks.items() if track.handler == PICTURE)
        return [self.movie.name(number) for number in videos if number not in enhanced]

    def write(
        self,
        picture: Path,
        duration: float,
        reading: Reading,
        record: str = "",
        lenses: Mapping[Source, Path] | None = None,
    ) -> None:
        """Join `picture`, which ends at `duration` seconds, with the rest. Damage in the rest does not lose it.

        `lenses` has the picture for each of `self.lenses`.
        """
        if self.boxed and self.movie:
            end = self.source.origin + duration if self.source.cut else math.inf
            reading.damaged |= any(not track.complete and track.end < end for track in self.movie.tracks.values())
            pictures = {self.source: picture, **(lenses or {})}
            try:
                return self.replace_pictures(self.movie, pictures, duration, record)
            except UNREADABLE:
                self.boxed, self.lost = False, [DAMAGED_INDEX]
                self.remux = self.plan()
        elif self.movie:
            self.lost += self.movie.camera_data()
        try:
            self.remux.write(picture, duration, reading, record)
        except MediaError:
            if not self.remux.tracks:
                raise
            self.lost += [f"{label(track)}, which could not be copied" for track, _ in self.remux.tracks]
            self.remux.tracks, reading.damaged = [], True
            self.remux.write(picture, duration, reading, record)
        self.lost += [*map(label, self.remux.refused), *self.remux.recoded()]
        if camcorder_tags(self.source):
            self.lost.append("the camcorder's notes on each frame, such as exposure and GPS (the date is kept)")

    def replace_pictures(self, movie: Movie, pictures: dict[Source, Path], duration: float, record: str) -> None:
        source = self.source
        with ExitStack() as stack:
            if self.remux.tracks:
                with suppress(MediaError):  # then they are copied as they are
                    self.remux.write_tracks(duration)
                    written = tracks_in(stack.enter_context(self.remux.output.open("rb")))
                    for (track, _), sound in zip(self.remux.tracks, written, strict=True):
                        movie.replace_sound(track.id, sound)
                    self.lost += self.remux.recoded()
            files = {lens.stream.id: stack.enter_context(path.open("rb")) for lens, path in pictures.items()}
            new = {number: tracks_in(file)[0] for number, file in files.items()}
            ftyp = boxes.load(files[source.stream.id], b"ftyp") if self.crossing else b""
            origin = round(source.origin / source.tick) * source.tick
            output = stack.enter_context(self.output.open("wb"))
            self.lost += movie.write(output, new, origin, source.cut, ftyp, record)

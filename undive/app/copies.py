"""A small copy of a result that any browser shows. Few play HEVC, ProRes or AC-3, or open a TIFF."""

import subprocess
from collections.abc import Callable
from pathlib import Path

from imageio_ffmpeg import get_ffmpeg_exe

from ..errors import MediaError
from ..media.files import is_photo
from ..media.source import Source, url
from ..options import Piece
from ..pipelines.moments import moments
from ..render.thumbnail import fitted

PHOTO_SIDE, CLIP_SIDE = 480, 960  # pixels on the longer side, at most
MICROSECONDS = 1e6
# With square pixels and even sides. HDR keeps its tags, and the browser fits it to the screen.
SCALE = (
    f"scale='clip(iw*sar,2,{CLIP_SIDE})':'clip(ih,2,{CLIP_SIDE})'"
    ":force_original_aspect_ratio=decrease:force_divisible_by=2:reset_sar=1:out_range=limited"
)
CODING = "-c:v libx264 -preset superfast -pix_fmt yuv420p -fps_mode vfr -c:a aac -ac 2 -ar 48000 -movflags faststart"


def write_copy(result: Path, stem: Path, watch: Callable[[float], None]) -> Path:
    """`watch` hears what share is done, and may raise to stop the work."""
    if is_photo(result):
        moment = next(moments(result, 1, Piece()))
        moment.shown(fitted(moment.planes, PHOTO_SIDE)[0]).save(copy := stem.with_suffix(".jpg"))
        return copy
    copy = stem.with_suffix(".mp4")
    with Source(result) as source:
        tracks, duration = ["-map", f"0:{source.stream.index}"], source.duration
        for sound in [track for track in source.container.streams.audio if track.codec_context][:1]:
            tracks += ["-map", f"0:{sound.index}"]
    command = [get_ffmpeg_exe(), "-nostdin", "-v", "quiet", "-progress", "pipe:1", "-i", url(result), *tracks]
    command += ["-vf", SCALE, *CODING.split(), url(copy)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ffmpeg:
        try:
            for line in ffmpeg.stdout or ():
                name, _, value = line.strip().partition("=")
                if name == "out_time_us":
                    watch(int(value) / MICROSECONDS / duration if value.isdigit() and duration else 0)
        except BaseException:
            ffmpeg.kill()
            raise
    if ffmpeg.returncode:
        raise MediaError("no copy could be made to play here, but the download is finished")
    return copy

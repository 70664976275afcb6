"""A live stream into a pipe. Each frame leaves the encoder as it enters, and the muxer holds as little as it can."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import av
from av import Packet, VideoFrame

from ..errors import MediaError, report_losses
from ..options import Compression
from . import files
from .codecs import choose_codec, choose_format, losses
from .container import label
from .encoder import add_picture, explained
from .feed import Feed

# Without these, a muxer waits until it has something of every track, and gathers seconds of it into one block.
AT_ONCE = {"flush_packets": "1", "max_interleave_delta": "1"}
UNGATHERED = {"matroska": {"live": "1", "cluster_size_limit": "0"}, "mpegts": {"pes_payload_size": "0"}, "nut": {}}
HOLDS = files.HOLDS | {"nut": ("h264", "hevc", "av1", "ffv1"), "mpegts": ("h264", "hevc")}
ANY_SAMPLE_RATE = 48_000


def codec_for(feed: Feed, asked: str | None) -> str:
    codec = choose_codec(Path("any.mkv"), asked, feed.first, feed.track.stored)
    if files.family(codec) not in HOLDS[feed.form]:
        raise MediaError(f"a stream of this kind ({feed.form}) cannot hold {codec}: send Matroska, or choose h264")
    return codec


@contextmanager
def broadcast(
    descriptor: int, feed: Feed, first: VideoFrame, options: Compression
) -> Iterator[Callable[[VideoFrame | Packet], None]]:
    """A function that sends frames like `first`, and the feed's packets of sound, in a stream of the feed's kind."""
    codec, closed = codec_for(feed, options.codec), list[OSError]()

    def write(data: bytes) -> None:
        """PyAV would print a fault that it meets here, so it is kept for `send`."""
        try:
            while data and not closed:
                data = data[os.write(descriptor, data) :]
        except OSError as error:
            closed.append(error)

    def send(item: VideoFrame | Packet) -> None:
        if isinstance(item, VideoFrame):
            encode(item)
        elif item.stream in sounds:
            item.stream = sounds[item.stream]
            container.mux(item)
        if closed:
            raise closed[0]

    container = av.open(SimpleNamespace(write=write), "w", feed.form, container_options=AT_ONCE | UNGATHERED[feed.form])
    try:
        with explained(codec, first):
            encode = add_picture(container, codec, first, feed.track, options, live=True)
            container.metadata.update(feed.container.metadata)
            sounds: dict[Any, Any] = {}
            for sound in feed.sounds:
                with suppress(ValueError):  # the muxer does not know its coding
                    sounds[sound] = copy = container.add_stream_from_template(sound, opaque=True)
                    copy.metadata.update(sound.metadata)
                    # MPEG-TS tells it only with the sound, which may come late. Its muxer wants one, and writes none.
                    copy.codec_context.sample_rate = sound.codec_context.sample_rate or ANY_SAMPLE_RATE
            lost = [*feed.others, *(sound for sound in feed.sounds if sound not in sounds)]
            layout = choose_format(codec, first, feed.track.stored)
            report_losses("the stream", [*losses(feed.first, layout), *map(label, lost)])
            yield send
            encode(None)
    finally:
        with suppress(av.FFmpegError):  # after a fault, which this must not hide
            container.close()
    if closed:
        raise closed[0]

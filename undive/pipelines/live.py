"""A stream from one pipe to another. Each frame is sent on as soon as it can be, while the next is being read."""

from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from io import BufferedReader

from av import Packet, VideoFrame

from ..media import orientation
from ..media.broadcast import broadcast
from ..media.feed import Feed
from ..model import choose_model
from ..options import Options
from ..render.thumbnail import thumbnail
from .finish import finish, like_result, timed
from .record import analyser_for
from .steady import Steadier
from .threads import single_threaded_torch, worker_pool

QUEUED = 4  # frames and packets of sound. They wait only while the encoder is behind.


def write_stream(pipe: BufferedReader, descriptor: int, options: Options) -> None:
    """Until `pipe` ends. Raises BrokenPipeError if whatever reads from `descriptor` stops first."""
    analyser = analyser_for(choose_model(None, options), options, [])
    with Feed(pipe) as feed, single_threaded_torch() as threads:
        turn = orientation.of_matrix(feed.track.display_matrix)
        steadier = Steadier(replace(analyser, orientation=turn))

        def enhanced(item: VideoFrame | Packet) -> VideoFrame | Packet:
            if isinstance(item, Packet):
                return item
            frame = timed(item, turn)
            steadier.push(thumbnail(frame.planes, analyser.size), frame.time)
            return finish(frame, steadier.pop(), analyser.networks, options.compare, threads)

        first, sending = like_result(feed.first, turn, options.compare), deque[Future[None]]()
        with broadcast(descriptor, feed, first, options) as send, worker_pool(1) as sender:
            for item in feed:  # not `mapped`, which would drop the queued frames if the feed broke off
                sending.append(sender.submit(send, enhanced(item)))
                while sending and (len(sending) > QUEUED or sending[0].done()):
                    sending.popleft().result()
            for last in sending:
                last.result()

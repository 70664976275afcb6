"""A stream from one pipe to another. Each frame is sent on before the next is read."""

from dataclasses import replace
from io import BufferedReader

from av import VideoFrame

from ..media import orientation
from ..media.broadcast import broadcast
from ..media.feed import Feed
from ..model import choose_model
from ..options import Options
from ..render.thumbnail import thumbnail
from .finish import finish, like_result, timed
from .record import analyser_for
from .steady import Steadier
from .threads import single_threaded_torch


def write_stream(pipe: BufferedReader, descriptor: int, options: Options) -> None:
    """Until `pipe` ends. Raises BrokenPipeError if whatever reads from `descriptor` stops first."""
    analyser = analyser_for(choose_model(None, options), options, [])
    with Feed(pipe) as feed, single_threaded_torch() as threads:
        turn = orientation.of_matrix(feed.track.display_matrix)
        steadier = Steadier(replace(analyser, orientation=turn))
        with broadcast(descriptor, feed, like_result(feed.first, turn, options.compare), options) as send:
            for item in feed:
                if isinstance(item, VideoFrame):
                    frame = timed(item, turn)
                    steadier.push(thumbnail(frame.planes, analyser.size), frame.time)
                    send(finish(frame, steadier.pop(), analyser.networks, options.compare, threads))
                else:
                    send(item)

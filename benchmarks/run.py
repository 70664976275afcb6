"""Print the table in docs/benchmarks.md. Each ratio is against a baseline timed in the same run. Run it when idle.

    python benchmarks/run.py CLIP [--avx2] [--only start video live controls uhd photos frames]

CLIP is real 1080p footage; every other input is made from it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import mean, median
from typing import IO, Any

from imageio_ffmpeg import get_ffmpeg_exe

FFMPEG, UNDIVE = [get_ffmpeg_exe(), "-y", "-v", "error"], [sys.executable, "-m", "undive"]
H264 = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "18"]
HEVC = ["-c:v", "libx265", "-preset", "veryfast", "-crf", "18", "-x265-params", "log-level=none"]
CONTROLS = "--exposure 0.3 --warmth 0.2 --tint 0.1 --saturation 1.1 --water 0.5 --clarity 0.5 --dehaze 0.5".split()
# These hold numba and torch to AVX2. The decoder and encoder are left as they are, in undive and in the baseline alike.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c,+sse4.2,+popcnt,+lzcnt,+movbe",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def row(work: str, ours: str, baseline: str = "", ratio: float = 0) -> None:
    print(f"| {work} | {ours} | {baseline} | {f'{ratio:.2f}x' if ratio else ''} |", flush=True)


def command(*words: Any, stdin: IO[bytes] | None = None, **environment: str) -> tuple[float, float]:
    """Seconds, and the peak resident memory in GiB."""
    began = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, words)), stdin=stdin, stdout=subprocess.DEVNULL, env=os.environ | environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {words}")
    return time.perf_counter() - began, usage.ru_maxrss / 2**20


def timings(work: Callable[[], Any], count: int = 20) -> list[float]:
    """Milliseconds, after one call to warm up."""
    found = []
    for _ in range(count + 1):
        began = time.perf_counter()
        work()
        found.append(1000 * (time.perf_counter() - began))
    return found[1:]


def transcode(name: str, clip: Path, folder: Path, seconds: float, codec: list[str], filters: str) -> None:
    once, source, output = (folder / f"{stem}.mp4" for stem in ("once", "source", "output"))
    if filters:
        command(*FFMPEG, "-i", clip, "-t", seconds, "-an", "-vf", filters, *codec, "-preset", "ultrafast", once)
    command(*FFMPEG, "-stream_loop", -1, "-i", once if filters else clip, "-t", seconds, "-an", "-c", "copy", source)
    plain, plain_memory = command(*FFMPEG, "-i", source, *codec, output)
    ours, memory = command(*UNDIVE, "enhance", source, "-o", output, "--overwrite", "--quiet")
    baseline = f"ffmpeg: {plain:.1f} s, {plain_memory:.2f} GiB"
    row(f"{seconds:g} s of {name}, whole command", f"{ours:.1f} s, {memory:.2f} GiB", baseline, ours / plain)


def video(clip: Path, folder: Path) -> None:
    transcode("1080p", clip, folder, 45, H264, "")
    transcode("480p", clip, folder, 45, H264, "scale=854:480")


def live(clip: Path, folder: Path) -> None:
    source, output = folder / "live.nut", folder / "sent.nut"
    command(*FFMPEG, "-stream_loop", -1, "-i", clip, "-t", 30, "-an", "-c", "copy", source)
    plain, _ = command(*FFMPEG, "-i", source, *H264, "-tune", "zerolatency", output)
    with source.open("rb") as pipe:
        ours, _ = command(*UNDIVE, "enhance", "-", "-o", "-", stdin=pipe)
    row("30 s of 1080p as a live stream, whole command", f"{ours:.1f} s", f"ffmpeg: {plain:.1f} s", ours / plain)


def controls(clip: Path, folder: Path) -> None:
    command(*FFMPEG, "-stream_loop", -1, "-i", clip, "-t", 15, "-an", "-c", "copy", source := folder / "controls.mp4")
    plain, graded = (command(*UNDIVE, "enhance", source, "--overwrite", "--quiet", *more)[0] for more in ([], CONTROLS))
    row("15 s of 1080p with every control on", f"{graded:.1f} s", f"the defaults: {plain:.1f} s", graded / plain)


def uhd(clip: Path, folder: Path) -> None:
    transcode("4K 8-bit H.264", clip, folder, 6, H264, "scale=3840:2160")
    filters = "scale=3840:2160:out_range=tv,format=yuv420p10le"
    transcode("4K 10-bit HLG", clip, folder, 1, HEVC, filters + ",setparams=color_trc=arib-std-b67")


def start(clip: Path, folder: Path) -> None:
    row("`undive --help`", f"{min(command(*UNDIVE, '--help')[0] for _ in range(3)):.2f} s")
    for state in "cold", "warm":
        words = "enhance", clip, "--end", 0.04, "-o", folder / f"{state}.mp4", "--quiet"
        seconds, _ = command(*UNDIVE, *words, NUMBA_CACHE_DIR=str(folder / "cache"))
        row(f"One frame, whole command, {state} kernel cache", f"{seconds:.1f} s")
    command(*FFMPEG, "-stream_loop", -1, "-i", clip, "-t", 3600, "-an", "-c", "copy", hour := folder / "hour.mp4")
    row("`--preview` of an hour", f"{command(*UNDIVE, 'enhance', hour, '--preview')[0]:.1f} s")
    hour.unlink()


def photos(clip: Path, folder: Path) -> None:
    resave = "import sys, pathlib, PIL.Image as I\nfor p in pathlib.Path(sys.argv[1]).iterdir(): I.open(p).save(sys.argv[2], quality=95)"  # noqa: E501
    for name, size, count in ("640x480", "640:480", 600), ("12-megapixel", "4000:3000", 40):
        (inputs := folder / name).mkdir()
        scale = "-vf", f"scale={size},noise=alls=6:allf=t", "-q:v", 2
        command(*FFMPEG, "-stream_loop", -1, "-i", clip, "-frames", count, *scale, inputs / "%d.jpg")
        plain, _ = command(sys.executable, "-c", resave, inputs, folder / "plain.jpg")
        ours, _ = command(*UNDIVE, "enhance", inputs, "--quiet")
        baseline = f"Pillow reading and saving: {count / plain:.1f} a second"
        row(f"{count} {name} JPEGs, whole command", f"{count / ours:.1f} a second", baseline, ours / plain)


def frames(clip: Path, _: Path) -> None:
    """Last, because a child process counts its parent's memory in its own peak."""
    import numpy as np
    import torch

    import undive
    from undive.analysis.analyser import Analyser
    from undive.media import colour
    from undive.media.source import Reading, Source
    from undive.options import Look
    from undive.pipelines.threads import single_threaded_torch
    from undive.render.frames import render_planes
    from undive.render.thumbnail import thumbnail

    torch.set_grad_enabled(False)
    model = undive.UnDIVE.from_pretrained()
    with Source(clip) as source:
        pictures = [frame.to_ndarray(format="rgb24").copy() for frame in islice(source.frames(Reading()), 150)]
        planes = colour.planes(source.first)
        target = planes._replace(arrays=tuple(map(np.empty_like, planes.arrays)))
    correction = Analyser(model, Look()).correct(thumbnail(planes, model.config.size).to(model.device))
    for threads in sorted({1, torch.get_num_threads()}):
        taken = median(timings(partial(render_planes, planes, target, correction, model, threads), 100))
        row(f"Rendering a 1080p frame, YUV to YUV, on {model.device}, {threads} thread(s)", f"{taken:.1f} ms")

    with single_threaded_torch(), torch.inference_mode():
        taken = median(timings(partial(Analyser(model, Look()).analyse, thumbnail(planes, 128).to(model.device))))
    row("A keyframe's analysis, 1 thread", f"{taken:.1f} ms")

    stream, feed, matrix = undive.Stream(model=model), iter(pictures), np.eye(3, dtype=np.float32)
    plain = median(timings(lambda: (pictures[0] @ matrix).clip(0, 255).astype(np.uint8)))
    live = timings(lambda: stream(next(feed)), len(pictures) - 1)
    baseline = f"numpy 3x3 matrix: {plain:.1f} ms"
    row("`Stream` at 1080p", f"mean {mean(live):.1f} ms, worst {max(live):.0f} ms", baseline, mean(live) / plain)

    batch, large = torch.from_numpy(pictures[0].transpose(2, 0, 1).copy())[None] / 255, np.tile(pictures[0], (4, 4, 1))
    large = large[:4000, :6000].copy()
    row("`enhance`, 1080p", f"{median(timings(lambda: undive.enhance(pictures[0]))):.0f} ms")
    row("`model(batch)`, one 1080p picture", f"{median(timings(lambda: model(batch))):.0f} ms")
    row("`enhance`, 24 megapixels", f"{median(timings(lambda: undive.enhance(large), 5)):.0f} ms")


def main() -> None:
    parts = {part.__name__: part for part in (start, video, live, controls, uhd, photos, frames)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--avx2", action="store_true", help="use no later instructions, as on most laptops")
    args = parser.parse_args()
    if args.avx2:
        os.environ.update(AVX2)
    print("| Work | undive | Baseline | Time, against it |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        command(*UNDIVE, "enhance", args.clip, "--end", 0.1, "-o", folder, "--quiet")  # fill the kernel's cache
        for name in (name for name in parts if name in args.only):
            parts[name](args.clip, Path(folder))


if __name__ == "__main__":
    main()

"""The `undive` command. Each subcommand imports what it needs, so that help is instant."""

import argparse
import gc
import json
import logging
import os
import signal
import sys
from contextlib import ExitStack, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

from . import __version__
from .errors import describe, log
from .options import Compression, Group, Loading, Look, Matching, Options, Piece, Saving

EXTRAS = {"gradio": "app", "distributed": "cluster", "onnxscript": "onnx"}
SIGNALLED = 128  # plus the signal's number is the exit status, as shells have it
PIPE, STDIN, STDOUT = "-", 0, 1
NOT_LIVE = ("start", "end", "lock", "preview", "sequence", "overwrite", "cluster")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"undive: {message} (see {self.prog} --help)\n")


def refuse_unused(source: Path, options: dict[str, Any]) -> None:
    """An option that can do nothing to the one file given is a mistake."""
    from .media.files import is_photo

    unused = ["sequence"]
    if is_photo(source):
        unused += [declared.name for declared in (*fields(Piece), *fields(Compression))]
    for name in unused:
        if name in options:
            raise ValueError(f"--{name} does not apply to {source}")


def enhance_stream(inputs: list[str], output: str | None, given: dict[str, Any], chosen: Options) -> None:
    """From standard input to standard output."""
    if PIPE not in inputs:
        raise ValueError("-o - takes a stream: ffmpeg -i FILE -c copy -f matroska - | undive enhance - -o -")
    if inputs != [PIPE] or output != PIPE:
        raise ValueError("a stream goes alone, and to standard output: undive enhance - -o - > FILE")
    for name in NOT_LIVE:
        if given.get(name) is not None:
            raise ValueError(f"--{name} does not apply to a stream")
    if os.isatty(STDOUT):
        raise ValueError("video is not written to a terminal: add `| ffplay -` or `> FILE`")
    if os.isatty(STDIN):
        raise ValueError("standard input is a terminal: pipe a Matroska, NUT or MPEG-TS stream into it")
    for number in STOPS:  # there is nothing to tidy, and PyAV swallows an interrupt while it waits on a pipe
        if signal.getsignal(number) is stop:
            signal.signal(number, signal.SIG_DFL)
    from .pipelines.live import write_stream

    with open(STDIN, "rb", closefd=False) as pipe, suppress(BrokenPipeError):
        write_stream(pipe, STDOUT, chosen)


def enhance(inputs: list[str], output: str | None, cluster: str | None, **options: Any) -> None:
    chosen = Options(**options)  # before the slow imports
    if PIPE in (*inputs, output):
        return enhance_stream(inputs, output, options | {"cluster": cluster}, chosen)
    from .pipelines.folder import write_file, write_folder

    if len(inputs) == 1 and not Path(inputs[0]).is_dir() and not cluster:
        refuse_unused(Path(inputs[0]), options)
        written = write_file(Path(inputs[0]), output, None, chosen)
        if not chosen.quiet:
            print(written)
        return
    with ExitStack() as stack:
        executor = None
        if cluster:
            from distributed import Client

            executor = stack.enter_context(Client(cluster)).get_executor(pure=False)
        summary = write_folder(inputs, output, executor, None, chosen)
    if summary.unsupported:
        log.warning("%s", summary)
    elif not chosen.quiet:
        print(summary)


def score(source: str, reference: str | None, as_json: bool) -> None:
    from .tools.score import average, score_files

    files = score_files(source, reference)
    mean, folder = average(list(files.values())), Path(source).is_dir()
    if as_json:
        print(json.dumps(mean | ({"files": files} if folder else {}), indent=2))
        return
    print(*(f"{name:>8}" for name in mean))
    for label, row in (files | ({"(mean)": mean} if folder else {})).items():
        print(*(f"{row[name]:8.3f}" if name in row else " " * 8 for name in mean), "", label)


def lut(source: str, output: str | None, **options: Any) -> None:
    from .tools.lut import write_lut

    path, psnr = write_lut(source, output, **options)
    if not options.get("quiet"):
        print(f"{path}: {psnr:.1f} dB from the full result (an RMS error of {255 * 10 ** (-psnr / 20):.1f} levels)")


def app(port: int | None, **options: Any) -> None:
    from .app import serve

    serve(port=port, **options)


def export(output: str | None, weights: str | None, overwrite: bool) -> None:
    from .tools.export import write_onnx

    print(write_onnx(output, weights=weights, overwrite=overwrite))


def sample(output: str | None, overwrite: bool) -> None:
    from .tools.sample import write_sample

    print(f"{write_sample(output, overwrite=overwrite)} (simulated)")


def parser() -> Parser:
    root = Parser(prog="undive", description="Restore the colour of underwater video and photos.")
    root.add_argument("--version", action="version", version=f"undive {__version__}")
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Any, text: str, output: str = "", groups: tuple[type[Group], ...] = ()) -> Any:
        added = commands.add_parser(run.__name__, help=text, description=text)
        added.set_defaults(run=run)
        if output:
            added.add_argument("-o", "--output", help=output)
        for group in groups:
            for option in fields(group):
                added.add_argument(f"--{option.name}", default=argparse.SUPPRESS, **option.metadata["argument"])
        return added.add_argument

    add = command(enhance, "restore videos, photos or folders", "a file or folder; default NAME_enhanced", (Options,))
    add("inputs", nargs="+", metavar="INPUT", help="a file or folder; or -, with -o -, for a live stream")
    add("--cluster", metavar="ADDRESS", help="hand the files to this Dask scheduler")
    add = command(score, "print the quality metrics of a photo, clip or folder")
    add("source", metavar="INPUT")
    add("--reference", metavar="REF", help="what it should look like, for PSNR and SSIM")
    add("--json", action="store_true", dest="as_json", help="print JSON")
    add = command(lut, "fit a .cube LUT for an editor", "default NAME.cube", (Look, Matching, Loading, Piece, Saving))
    add("source", metavar="INPUT")
    add = command(app, "restore photos and clips in the browser", groups=(Loading,))
    add("--port", type=int, help="on this machine only; default 7860 or the next free one")
    add = command(export, "write the still-picture model for ONNX Runtime or TensorRT", "default undive.onnx")
    add("--weights", help="a model folder, a Hub id or the authors' .pth")
    add("--overwrite", action="store_true", help="replace an existing output")
    add = command(sample, "write a short simulated dive, for a first try", "default sample.mp4")
    add("--overwrite", action="store_true", help="replace an existing output")
    return root


def stop(number: int, _: Any) -> NoReturn:
    """Unwind, so that temporary files and child processes go. A second signal must not cut that short."""
    for each in STOPS:
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt(number)


STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def main(arguments: list[str] | None = None) -> int:
    chosen = vars(parser().parse_args(arguments))
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("undive: %(message)s"))
    log.addHandler(handler)
    before = {number: signal.getsignal(number) for number in STOPS}
    for number in STOPS:
        if before[number] != signal.SIG_IGN or number == signal.SIGINT:  # nohup stays in force
            signal.signal(number, stop)
    try:
        chosen.pop("run")(**chosen)
    except KeyboardInterrupt as interrupt:
        log.error("stopped")
        return SIGNALLED + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        log.error("this needs undive's %s extra (pip install %s)", EXTRAS[error.name], error.name)
        return 1
    except (OSError, ValueError, MemoryError) as error:
        log.error("%s", describe(error))
        return 1
    finally:
        log.removeHandler(handler)
        for number, previous in before.items():
            signal.signal(number, previous)
    return 0


def run() -> NoReturn:
    """The program. Searching the objects that torch and numba import for garbage would slow every start."""
    gc.set_threshold(1_000_000)  # more than they import, for the first search only
    gc.callbacks.append(lambda *_: gc.set_threshold(100_000))
    status = main()
    gc.freeze()
    sys.exit(status)

"""Every option's range and meaning, declared once for Python and for the command line."""

import inspect
import math
import os
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self, TypeVar

PathLike = str | os.PathLike[str]
Function = TypeVar("Function", bound=Callable[..., Any])
DEPTHS = ("learned", "colour", "slowtv")
CODECS = ("h264", "hevc", "av1", "prores", "ffv1", "h264_nvenc", "hevc_nvenc", "av1_nvenc")
PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow")


def seconds(text: str | float) -> float:
    """From a number, `MM:SS` or `HH:MM:SS`."""
    total = 0.0
    for part in str(text).split(":"):
        total = 60 * total + abs(float(part))
    return -total if str(text).startswith("-") else total


def option(default: Any, text: str, limits: tuple[float, float] | None = None, **argument: Any) -> Any:
    """A field, with its range and what argparse needs to know about it."""
    argument["help"] = text
    if default is False:
        argument["action"] = "store_true"
    if limits:
        argument.setdefault("type", float)
    return field(default=default, metadata={"limits": limits, "argument": argument})


@dataclass(frozen=True, kw_only=True)
class Group:
    """Options that belong together. Their values are checked when it is made."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            name, value = declared.name, getattr(self, declared.name)
            limits, argument = declared.metadata["limits"], declared.metadata["argument"]
            if value is None and declared.default is None:
                continue
            if limits:
                number = argument["type"](value)
                if not (limits[0] <= number <= limits[1] and math.isfinite(number)):
                    raise ValueError(f"{name} must be from {limits[0]} to {limits[1]}, got {value}")
                object.__setattr__(self, name, number)
            if "choices" in argument and value not in argument["choices"]:
                raise ValueError(f"{name} must be one of {', '.join(argument['choices'])}, got {value!r}")

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """This group's options among `values`, such as a public call's `locals()`."""
        return cls(**{declared.name: values[declared.name] for declared in fields(cls) if declared.name in values})


@dataclass(frozen=True, kw_only=True)
class Look(Group):
    """What decides the colours."""

    strength: float = option(1.0, "blend from the input (0) to the full result (1, the default)", (0, 1))
    exposure: float = option(0.0, "brighten or darken by this many stops, from -2 to 2", (-2, 2))
    warmth: float = option(0.0, "from -1 (bluer) to 1 (yellower)", (-1, 1))
    tint: float = option(0.0, "from -1 (greener) to 1 (more magenta)", (-1, 1))
    saturation: float = option(1.0, "from 0 (grey) to 2; the default is 1", (0, 2))
    water: float = option(1.0, "1 (the default) keeps distant water's colour, and 0 makes it neutral", (0, 1))
    clarity: float = option(0.0, "local contrast for murky water, from 0 (the default) to 1", (0, 1))
    dehaze: float = option(
        0.0, "how much of the haze before distant things to remove, from 0 (the default) to 1", (0, 1)
    )
    depth: str = option("learned", "where dehaze gets its depth; slowtv is downloaded", choices=DEPTHS)


@dataclass(frozen=True, kw_only=True)
class Matching(Group):
    """One correction for many pictures."""

    lock: bool = option(False, "give everything one correction, the same all over the frame, measured on all of it")
    look: PathLike | None = option(None, "take that one correction from this clip, photo or folder", metavar="PATH")


@dataclass(frozen=True, kw_only=True)
class Loading(Group):
    """Which model runs, and where."""

    weights: PathLike | None = option(None, "a model folder, a Hub id or the authors' .pth")
    device: str | None = option(None, "a torch device; the default is cuda if there is one, else cpu")


@dataclass(frozen=True, kw_only=True)
class Piece(Group):
    """Which part of a video is read."""

    start: float | None = option(None, "begin a video at this time, in seconds or MM:SS", (0, math.inf), type=seconds)
    end: float | None = option(None, "end a video at this time", (0, math.inf), type=seconds)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.end is not None and self.end <= (self.start or 0):
            raise ValueError(f"end must be after start, got start={self.start or 0} and end={self.end}")


@dataclass(frozen=True, kw_only=True)
class Saving(Group):
    """What any written result takes."""

    overwrite: bool = option(False, "replace an existing output")
    quiet: bool = option(False, "show no progress")


@dataclass(frozen=True, kw_only=True)
class Compression(Group):
    """How a video is encoded."""

    codec: str | None = option(None, "the video encoder; the default suits the input", choices=CODECS)
    crf: float | None = option(None, "video quality, lower is better; the default is 18 (av1: 25)", (0, 63))
    preset: str = option("veryfast", "the encoder's speed; the default is veryfast", choices=PRESETS, metavar="PRESET")


@dataclass(frozen=True, kw_only=True)
class Options(Compression, Saving, Piece, Loading, Matching, Look):
    """Everything that `undive enhance` takes."""

    compare: bool = option(False, "write the input and the result side by side")
    preview: bool = option(False, "write only a contact sheet of a few moments at several strengths")
    sequence: float | None = option(
        None, "treat each folder of numbered frames as one clip at this rate", (0.001, 10_000), metavar="FPS"
    )

    def result_name(self, stem: str, suffix: str) -> str:
        """What a result is called, unless the user says."""
        if self.preview:
            return f"{stem}_preview.jpg"
        if self.compare:
            return f"{stem}_compare{suffix}"
        return f"{stem}_enhanced{suffix}"


def documented(function: Function) -> Function:
    """End a public call's docstring with the meaning of each option that it takes."""
    meanings = {"model": "an UnDIVE that is already loaded, in place of weights and device"}
    for declared in fields(Options):
        argument = declared.metadata["argument"]
        meanings[declared.name] = argument["help"]
        if "choices" in argument:
            meanings[declared.name] += f" (one of {', '.join(argument['choices'])})"
    lines = [inspect.cleandoc(function.__doc__ or ""), "", "Options:"]
    for name in inspect.signature(function).parameters:
        if name in meanings:
            lines += textwrap.wrap(f"{name}: {meanings[name]}", 110, initial_indent="  ", subsequent_indent="    ")
    function.__doc__ = "\n".join(lines)
    return function

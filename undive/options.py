"""Every option, declared once for Python and for the command line."""

import math
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

CODECS = ("h264", "hevc", "av1", "prores", "ffv1", "h264_nvenc", "hevc_nvenc", "av1_nvenc")
PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow")


def seconds(text: str | float) -> float:
    """From a number, `MM:SS` or `HH:MM:SS`."""
    sign = -1 if str(text).startswith("-") else 1
    return sign * sum(abs(float(part)) * 60**place for place, part in enumerate(reversed(str(text).split(":"))))


def option(default: Any, text: str, limits: tuple[float, float] | None = None, **argument: Any) -> Any:
    """A field, with its range and what argparse needs to know about it."""
    kind = {"action": "store_true"} if default is False else {"type": float} if limits else {}
    return field(default=default, metadata={"limits": limits, "argument": kind | {"help": text} | argument})


@dataclass(frozen=True, kw_only=True)
class Look:
    """What decides the colours."""

    strength: float = option(1.0, "blend from the input (0) to the full result (1, the default)", (0, 1))
    dehaze: float = option(0.0, "how much depth-dependent backscatter to remove, from 0 (the default) to 1", (0, 1))
    depth: str = option("colour", "where dehaze gets its depth; slowtv is downloaded", choices=("colour", "slowtv"))
    weights: str | os.PathLike[str] | None = option(None, "a model folder, a Hub id or the authors' .pth")
    device: str | None = option(None, "a torch device; the default is cuda if there is one, else cpu")

    def __post_init__(self) -> None:
        for declared in fields(self):
            name, value = declared.name, getattr(self, declared.name)
            limits, argument = declared.metadata["limits"], declared.metadata["argument"]
            if value is None and declared.default is None:
                continue
            if limits:
                object.__setattr__(self, name, number := argument["type"](value))
                if not (limits[0] <= number <= limits[1] and math.isfinite(number)):
                    raise ValueError(f"{name} must be from {limits[0]} to {limits[1]}, got {value}")
            if value not in argument.get("choices", [value]):
                raise ValueError(f"{name} must be one of {', '.join(argument['choices'])}, got {value!r}")

    @classmethod
    def of(cls, other: "Look") -> Self:
        """The options of this kind among `other`."""
        return cls(**{declared.name: getattr(other, declared.name) for declared in fields(cls)})


@dataclass(frozen=True, kw_only=True)
class FileOptions(Look):
    """What any written result takes."""

    start: float | None = option(None, "begin a video at this time, in seconds or MM:SS", (0, math.inf), type=seconds)
    end: float | None = option(None, "end a video at this time", (0, math.inf), type=seconds)
    overwrite: bool = option(False, "replace an existing output")
    quiet: bool = option(False, "show no progress")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.end is not None and self.end <= (self.start or 0):
            raise ValueError(f"end must be after start, got start={self.start or 0} and end={self.end}")


@dataclass(frozen=True, kw_only=True)
class Options(FileOptions):
    """What enhancing a file takes."""

    codec: str | None = option(None, "the video encoder; the default suits the input", choices=CODECS)
    crf: float | None = option(None, "video quality, lower is better; the default is 18 (av1: 25)", (0, 63))
    preset: str = option("veryfast", "the encoder's speed; the default is veryfast", choices=PRESETS, metavar="PRESET")
    compare: bool = option(False, "write the input and the result side by side")
    preview: bool = option(False, "write only a contact sheet of a few moments at several strengths")
    sequence: float | None = option(
        None, "treat each folder of numbered frames as one clip at this rate", (0.001, 10_000), metavar="FPS"
    )

    def name(self, source: Path, suffix: str) -> str:
        """What the result for `source` is called, unless the user says."""
        if self.preview:
            return f"{source.stem}_preview.jpg"
        return f"{source.stem}_{'compare' if self.compare else 'enhanced'}{suffix}"

"""The sliders, with the ranges and defaults of the options that they set."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import gradio as gr

from ..options import Look, Options

STEP = 0.05
HINTS = {
    "strength": "as shot to restored",
    "exposure": "darker to brighter",
    "warmth": "blue to yellow",
    "tint": "green to magenta",
    "saturation": "grey to vivid",
    "water": "neutral to natural",
    "clarity": "contrast for murk",
    "dehaze": "less distant haze",
}
DECLARED = {declared.name: declared for declared in fields(Look) if declared.name in HINTS}
DEFAULTS = [declared.default for declared in DECLARED.values()]


def sliders() -> list[gr.Slider]:
    made = []
    for name, declared in DECLARED.items():
        low, high = declared.metadata["limits"]
        label, default = name.capitalize(), getattr(Look, name)
        made.append(gr.Slider(low, high, default, step=STEP, label=label, info=HINTS[name], buttons=[]))
    return made


def number(typed: Any, low: float, high: float, default: float) -> float:
    """A slider's box may be empty, or hold any number, while the user types."""
    return min(max(typed, low), high) if isinstance(typed, int | float) else default


def chosen_options(lock: bool, values: Sequence[Any]) -> Options:
    look: dict[str, Any] = {}
    for (name, declared), typed in zip(DECLARED.items(), values, strict=True):
        low, high = declared.metadata["limits"]
        look[name] = number(typed, low, high, getattr(Look, name))
    return Options(lock=bool(lock), quiet=True, **look)


def in_words(options: Options) -> str:
    """Such as `Strength 0.5, one look`."""
    changed = [f"{name} {getattr(options, name):g}" for name in HINTS if getattr(options, name) != getattr(Look, name)]
    if options.lock:
        changed.append("one look")
    return ", ".join(changed).capitalize() or "Default settings"

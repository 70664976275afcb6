"""Where a killed run's picture ends and the next run's begins.

Reading the seconds before the seam again gives the steadier other keyframes, and so a look that is a level or two from
the old one. That gap is measured on the last frame that was written, and closed gradually.
"""

import base64

import numpy as np
from torch import Tensor

from ..analysis.correction import Correction
from .conveyor import Timed

EASING = 4  # seconds
EASED = ("matrix", "backscatter", "grid", "brightness", "red_limit")


def as_text(correction: Correction) -> dict[str, str]:
    parts = {name: part for name in EASED if (part := getattr(correction, name)) is not None}
    return {name: base64.b64encode(part.cpu().float().numpy().tobytes()).decode() for name, part in parts.items()}


class Seam:
    """After the frame at `time` seconds, which was written with the correction `old`, from `as_text`."""

    def __init__(self, time: float, old: dict[str, str]) -> None:
        self.time, self.old = time, old
        self.gaps: dict[str, Tensor] = {}

    def eased(self, item: Timed, correction: Correction) -> Correction:
        """Call it for each frame in order."""
        if item.time == self.time:
            for name, text in self.old.items():
                old, new = np.frombuffer(base64.b64decode(text), np.float32), getattr(correction, name)
                self.gaps[name] = new.new_tensor(old).view(new.shape) - new
        left = 1 - (item.time - self.time) / EASING
        if left <= 0:
            return correction
        parts = {name: getattr(correction, name) + left * gap for name, gap in self.gaps.items()}
        if "red_limit" in parts:
            parts["red_limit"] = parts["red_limit"].clamp(min=0)
        return correction._replace(**parts)

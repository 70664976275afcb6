"""Draw the manual's two pictures from the simulated sample: python docs/pictures.py"""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import undive
from undive.tools.sample import underwater

SETTINGS = {
    "strength": (0, 0.5),
    "exposure": (-1, 1),
    "warmth": (-1, 1),
    "tint": (-1, 1),
    "saturation": (0, 2),
    "water": (0, 0.5),
    "clarity": (0.5, 1),
    "dehaze": (0.5, 1),
}


def tile(label: str, size: tuple[int, int], **options: Any) -> np.ndarray:
    picture = Image.fromarray(undive.enhance(underwater(1), **options)).resize(size)
    ImageDraw.Draw(picture).text((6, 4), label, "white", font_size=17, stroke_width=2, stroke_fill="black")
    return np.asarray(picture)


def main() -> None:
    here, full, small = Path(__file__).parent, (640, 360), (256, 144)
    both = np.hstack([tile("simulated input", full, strength=0), tile("undive", full)])
    Image.fromarray(both).save(here / "sample.jpg", quality=85)
    columns = [[tile(f"{name} {value}", small, **{name: value}) for value in ends] for name, ends in SETTINGS.items()]
    Image.fromarray(np.hstack([np.vstack(column) for column in columns])).save(here / "controls.jpg", quality=85)


if __name__ == "__main__":
    main()

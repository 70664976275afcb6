"""The enhancement of a shot as a 3-D lookup table, for an editor."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..media.planes import Planes
from ..media.staging import resolve, staging
from ..metrics import psnr
from ..model import UnDIVE, choose_model
from ..options import Options, PathLike, documented
from ..pipelines.lock import sample
from ..pipelines.record import analyser_for, originals
from ..render.frames import enhance_planes
from ..render.thumbnail import fitted

POINTS, MOMENTS, SAMPLE = 33, 8, 30_000


class Lut(NamedTuple):
    path: Path
    psnr: float  # in dB against the full enhancement, on pixels that the fit did not see


def signal(planes: Planes) -> Tensor:
    """A sample (n, 3) of the RGB values that an editor hands to a LUT. For HDR that is the HDR signal."""
    plain = planes._replace(encoding=planes.encoding._replace(curves=planes.encoding.curves[:0]))
    colours = fitted(plain, 1920)[0].flatten(1).T
    return colours[:: len(colours) // SAMPLE | 1]


def look_up(table: Tensor, colours: Tensor) -> Tensor:
    """(3, blue, green, red) at (n, 3), trilinearly."""
    return F.grid_sample(table[None], 2 * colours.view(1, 1, 1, -1, 3) - 1, align_corners=True).view(3, -1).T


def fit_table(before: Tensor, after: Tensor) -> Tensor:
    """An affine map, then what it misses over ever smaller neighbourhoods. Unseen colours keep the broad fit."""
    axis = torch.linspace(0, 1, POINTS)
    lattice, inputs = torch.cartesian_prod(axis, axis, axis).flip(1), F.pad(before, (0, 1), value=1)
    change = torch.linalg.solve(inputs.T @ inputs + 1e-4 * len(inputs) * torch.eye(4), inputs.T @ (after - before))
    table = (lattice + F.pad(lattice, (0, 1), value=1) @ change).T.reshape(3, POINTS, POINTS, POINTS)
    scatter = torch.func.vjp(lambda values: look_up(values, before), table)[1]  # the transpose of a look-up
    density = scatter(torch.ones_like(before))[0] / len(before)
    for width in (8, 8, 4, 4, 2, 2, 1, 1, 1):
        bell = torch.exp(-0.5 * ((axis[:, None] - axis) * (POINTS - 1) / width) ** 2)
        missed = scatter(after - look_up(table, before).clamp(0, 1))[0] / len(before)
        missed, seen = (torch.einsum("cijk,il,jm,kn->clmn", x, bell, bell, bell) for x in (missed, density))
        table = table + missed / (seen + 1e-3)
    return table.clamp(0, 1)


@documented
def write_lut(
    source: PathLike,
    output: PathLike | None = None,
    *,
    strength: float = 1.0,
    exposure: float = 0.0,
    warmth: float = 0.0,
    tint: float = 0.0,
    saturation: float = 1.0,
    water: float = 1.0,
    clarity: float = 0.0,
    dehaze: float = 0.0,
    depth: str = "learned",
    lock: bool = False,
    look: PathLike | None = None,
    model: UnDIVE | None = None,
    weights: PathLike | None = None,
    device: str | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Lut:
    """Fit a 33-point .cube to a photo, a shot, or a folder's locked look.

    Returns its path, by default `NAME.cube`, and how well it fits.
    """
    chosen, path = Options.among(locals()), Path(source)
    files, samples = originals(path), []
    if path.is_dir():
        path, chosen = path.resolve(), replace(chosen, lock=True)
    target = resolve(path, output, f"{path.stem}.cube")
    analyser = analyser_for(choose_model(model, chosen), chosen, files)
    for moment in sample(files, MOMENTS, chosen):
        planes, before = moment.planes, signal(moment.planes)
        enhance_planes(planes, planes, analyser)
        samples.append(torch.stack([before, signal(planes)]))
    before, after = torch.cat(samples, 1)
    table = fit_table(before[::2], after[::2])
    with staging(target, chosen.overwrite, path) as part:
        np.savetxt(part, table.flatten(1).T, "%.6f", header=f'TITLE "undive"\nLUT_3D_SIZE {POINTS}', comments="")
    held_out = slice(1, None, 2) if len(before) > 1 else slice(None)
    return Lut(target, psnr(look_up(table, before[held_out])[None, None], after[held_out][None, None]).item())

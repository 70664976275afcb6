"""Applying a correction to stored pixels: through the kernel on the CPU, and through torch on any other device."""

from dataclasses import replace

import torch

from ..analysis.analyser import Analyser
from ..analysis.correction import Correction
from ..media.planes import Planes
from ..nets.enhancer import Networks
from .device import with_torch
from .thumbnail import thumbnail


@torch.inference_mode()
def render_planes(source: Planes, target: Planes, correction: Correction, networks: Networks, threads: int) -> None:
    """Apply a correction to one stored picture. `target` may be `source`."""
    if networks.device.type == "cpu":
        from .cpu import with_kernel

        with_kernel(source, target, correction, networks, threads)
    else:
        with_torch(source, target, correction, networks)


@torch.inference_mode()
def enhance_planes(source: Planes, target: Planes, analyser: Analyser) -> None:
    """Analyse and render one stored picture as a still."""
    analyser = replace(analyser, orientation=source.orientation)
    correction = analyser.correct(thumbnail(source, analyser.size).to(analyser.networks.device))
    render_planes(source, target, correction, analyser.networks, torch.get_num_threads())

"""Stage 1: train the diffusion prior (section 3.1) on unlabelled underwater pictures and clips."""

import argparse
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn

from data import Still, crop_box, stills, tensor
from loop import Batch, Recipe, fit, parse, run, save_sheet
from undive.nets.prior import UNet

PRESETS = {
    "bundled": Recipe(batch=16, lr=5e-4, size=64, steps=6000, precision="bf16"),
    "paper": Recipe(batch=24, lr=1e-4, size=256, epochs=100, decay=False),
}
CROPS_AN_EPOCH = 100_000
T = 1000


class Diffusion(nn.Module):
    """The U-Net with the authors' quadratic noise schedule."""

    signal: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.net = UNet()
        beta = torch.linspace(1e-4**0.5, 0.02**0.5, T) ** 2
        self.register_buffer("signal", (1 - beta).cumprod(0).view(T, 1, 1, 1), persistent=False)

    def diffuse(self, picture: Tensor, t: Tensor, noise: Tensor) -> Tensor:
        """Equation 1, t steps at once."""
        return self.signal[t].sqrt() * (2 * picture - 1) + (1 - self.signal[t]).sqrt() * noise

    def denoise(self, noisy: Tensor, t: Tensor) -> Tensor:
        """The network's estimate of the clean picture, in [-1, 1]."""
        return ((noisy - (1 - self.signal[t]).sqrt() * self.net(noisy, t)) / self.signal[t].sqrt()).clamp(-1, 1)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Equation 2, weighted by 1 / (1 + SNR) as in the authors' code."""
        picture = batch["picture"]
        t, noise = torch.randint(T, picture.shape[:1], device=picture.device), torch.randn_like(picture)
        error = self.net(self.diffuse(picture, t, noise), t) - noise
        return {"noise": ((1 - self.signal[t]) * error**2).mean()}

    def sheet(self, batch: Batch) -> Tensor:
        picture = batch["picture"][:8]
        t = torch.full(picture.shape[:1], T // 4, device=picture.device)
        noisy = self.diffuse(picture, t, torch.randn_like(picture))
        return torch.stack([picture, (noisy + 1) / 2, (self.denoise(noisy, t) + 1) / 2])

    @torch.no_grad()
    def sample(self, count: int, size: int, steps: int = 50) -> Tensor:
        """New pictures (count, 3, size, size) in [0, 1], by DDIM over `steps` of the T time steps."""
        x = torch.randn(count, 3, size, size, device=self.signal.device)
        for t, earlier in pairwise(torch.linspace(T - 1, 0, steps + 1, device=x.device).long()):
            clean = self.denoise(x, t.expand(count))
            noise = (x - self.signal[t].sqrt() * clean) / (1 - self.signal[t]).sqrt()
            x = self.diffuse((clean + 1) / 2, earlier, noise)
        return (x + 1) / 2


def uniform_crop(pictures: list[Still], size: int, rng: np.random.Generator) -> Batch:
    """Of four random crops of one picture, the one whose intensity histogram is nearest to uniform."""
    picture = pictures[rng.integers(len(pictures))]()
    crops = [
        picture.resize((size, size), Image.Resampling.BILINEAR, crop_box(picture.size, rng, 0.3)) for _ in range(4)
    ]
    best = tensor(max(crops, key=lambda crop: crop.convert("L").entropy()))
    return {"picture": best.flip([axis for axis in (1, 2) if rng.random() < 0.5])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, nargs="+", help="pictures, clips and folders of them")
    parser.add_argument("--samples", type=int, default=16, help="pictures to generate at the end, into samples.png")
    args, recipe = parse(parser, PRESETS)
    diffusion = Diffusion()
    draw = partial(uniform_crop, stills(args.pictures, 4 * recipe.size), recipe.size)
    if fit(diffusion, draw, CROPS_AN_EPOCH, recipe, args.output):
        save_file(diffusion.net.state_dict(), args.output / "prior.safetensors")
        if args.samples:
            save_sheet(diffusion.sample(args.samples, recipe.size)[None], args.output / "samples.png")


if __name__ == "__main__":
    run(main)

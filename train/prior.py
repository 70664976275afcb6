"""Stage 1: train the diffusion prior (section 3.1) on unlabelled underwater pictures and clips."""

import argparse
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn

import teacher
from data import Still, crop_box, stills, tensor
from loop import Batch, Recipe, fit, parse, run, save_sheet
from undive.nets.prior import AUTHORS_WIDTHS, NARROW_WIDTHS, UNet


@dataclass(frozen=True)
class PriorRecipe(Recipe):
    narrow: bool = False  # the bundled model's widths, not the authors'
    align: float = 0.0  # the weight of agreement with DINOv2's features, which is downloaded unless this is 0


PRESETS = {
    "bundled": PriorRecipe(batch=24, lr=1.5e-3, size=48, steps=7000, weight_decay=0.02, narrow=True, align=0.2),
    "paper": PriorRecipe(batch=24, lr=1e-4, size=256, epochs=100, decay=False),
}
CROPS_AN_EPOCH = 100_000
T = 1000


class Diffusion(nn.Module):
    """The U-Net with the authors' quadratic noise schedule."""

    signal: Tensor

    def __init__(self, narrow: bool = False, align: float = 0.0) -> None:
        super().__init__()
        widths = NARROW_WIDTHS if narrow else AUTHORS_WIDTHS
        self.net, self.align = UNet(widths), align
        self.config = {"widths": widths}
        if align:
            self.project = nn.Conv2d(widths[-1], teacher.FEATURES, 1)
        beta = torch.linspace(1e-4**0.5, 0.02**0.5, T) ** 2
        self.register_buffer("signal", (1 - beta).cumprod(0).view(T, 1, 1, 1), persistent=False)

    def diffuse(self, picture: Tensor, t: Tensor, noise: Tensor) -> Tensor:
        """Equation 1, t steps at once."""
        return self.signal[t].sqrt() * (2 * picture - 1) + (1 - self.signal[t]).sqrt() * noise

    def denoise(self, noisy: Tensor, t: Tensor) -> Tensor:
        """The network's estimate of the clean picture, in [-1, 1]."""
        noise, _ = self.net(noisy, t)
        return ((noisy - (1 - self.signal[t]).sqrt() * noise) / self.signal[t].sqrt()).clamp(-1, 1)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Equation 2, weighted by 1 / (1 + SNR) as in the authors' code."""
        picture = batch["picture"]
        t, noise = torch.randint(T, picture.shape[:1], device=picture.device), torch.randn_like(picture)
        if self.align:
            t[::2] //= 20  # the enhancer reads the encoder at t = 0, so half of the batch stays near there
        predicted, bottleneck = self.net(self.diffuse(picture, t, noise), t)
        losses = {"noise": ((1 - self.signal[t]) * (predicted - noise) ** 2).mean()}
        if self.align:
            distance = 1 - F.cosine_similarity(self.project(bottleneck).float(), batch["features"])
            losses["alignment"] = self.align * (self.signal[t, 0] * distance).mean()
        return losses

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


def uniform_crop(pictures: list[Still], features: Tensor | None, size: int, rng: np.random.Generator) -> Batch:
    """Of four random crops of one picture, the one whose intensity histogram is nearest to uniform.

    `features` are the teacher's, one map for each picture. They are cropped alike.
    """
    index = rng.integers(len(pictures))
    picture = pictures[index]()
    boxes = [crop_box(picture.size, rng, 0.45) for _ in range(4)]
    crops = {box: picture.resize((size, size), Image.Resampling.BILINEAR, box) for box in boxes}
    box = max(crops, key=lambda box: crops[box].convert("L").entropy())
    drawn = {"picture": tensor(crops[box])}
    if features is not None:
        drawn["features"] = teacher.crop(features[index], np.reshape(box, (2, 2)) / picture.size, size // 8)
    flips = [2] if rng.random() < 0.5 else []
    return {name: value.flip(flips) for name, value in drawn.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, nargs="+", help="pictures, clips and folders of them")
    parser.add_argument("--samples", type=int, default=16, help="pictures to generate at the end, into samples.png")
    args, recipe = parse(parser, PRESETS)
    diffusion, pictures = Diffusion(recipe.narrow, recipe.align), stills(args.pictures, 4 * recipe.size)
    features = teacher.describe(pictures) if recipe.align else None
    draw = partial(uniform_crop, pictures, features, recipe.size)
    if fit(diffusion, draw, CROPS_AN_EPOCH, recipe, args.output):
        save_file(diffusion.net.state_dict(), args.output / "prior.safetensors")
        if args.samples:
            save_sheet(diffusion.sample(args.samples, recipe.size)[None], args.output / "samples.png")


if __name__ == "__main__":
    run(main)

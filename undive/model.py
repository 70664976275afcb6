"""UnDIVE: analyse a thumbnail, then render the frame once."""

import math
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import PyTorchModelHubMixin
from safetensors.torch import save_file
from torch import Tensor, nn

from . import backscatter, bars, render
from .correction import Correction
from .correction import render as render_tensor
from .nets.fastflownet import FastFlowNet
from .nets.grid import GridNet
from .nets.guide import Guide
from .nets.head import NARROWEST, Head, Levels, content
from .nets.prior import Encoder
from .nets.slowtv import SlowTV
from .options import Look
from .output import PathLike
from .planes import Planes
from .weights import download, store

HAZE_SIZE, SLOWTV_SIZE = 64, 512


def pick_device(name: str | torch.device | None) -> torch.device:
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"cannot use device {name!r}: {str(error).splitlines()[0]}") from None


@cache
def borrowed(kind: type[nn.Module], release: download.Release, path: str, device: torch.device) -> nn.Module:
    """SlowTV or FastFlowNet. They stay out of the module tree, so that they are never saved or published with it."""
    state, network = download.fetch(release, path), kind()
    store.fill(network, state)
    return network.to(device).eval().requires_grad_(False)


def check_batch(batch: Tensor) -> None:
    if not isinstance(batch, Tensor):
        raise ValueError(f"expected a tensor, got {type(batch).__name__}: undive.enhance takes arrays and PIL images")
    if batch.ndim != 4 or batch.shape[1] != 3 or not batch.numel() or not batch.is_floating_point():
        raise ValueError(f"expected floats of shape (B, 3, H, W), got {batch.dtype} of shape {tuple(batch.shape)}")
    check_range(*(value.item() for value in batch.aminmax()))


def check_range(low: float, high: float) -> None:
    """With room for rounding, as resizing leaves."""
    if not -0.01 <= low <= high <= 1.01:
        raise ValueError("expected values in [0, 1], got " + ("NaN" if math.isnan(low) else f"{low:g} to {high:g}"))


class UnDIVE(nn.Module, PyTorchModelHubMixin):
    """The enhancer. Without `head`, and with both sizes at 256, it is the authors' network."""

    def __init__(self, head: bool = True, size: int = 128, prior_size: int = 48) -> None:
        super().__init__()
        self.size, self.prior_size = size, prior_size
        self._hub_mixin_config = {"format_version": store.FORMAT, "head": head, "size": size, "prior_size": prior_size}
        self.limits = (NARROWEST, 4.0) if head else (0.0, 1.0)  # of the illumination
        self.prior = Encoder().requires_grad_(False)
        self.grid, self.guide = GridNet(6 if head else 3, size, prior_size), Guide()
        self.head = Head() if head else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def device(self) -> torch.device:
        return self.guide.out.bias.device

    def forward(self, batch: Tensor, *, strength: float = 1.0, dehaze: float = 0.0, depth: str = "colour") -> Tensor:
        """(B, 3, H, W) floats in [0, 1], any size -> the same, on the same device. Each picture is a still.

        On the CPU it is far faster under `torch.no_grad()`, where it takes the kernel.
        """
        check_batch(batch)
        look = Look(strength=strength, dehaze=dehaze, depth=depth)
        frames = batch.to(self.device, torch.float32)
        learning = torch.is_grad_enabled() and any(part.requires_grad for part in (batch, *self.parameters()))
        if learning or self.device.type != "cpu":
            correction = self.correct(F.adaptive_avg_pool2d(frames, self.thumbnail_size(look)), look)
            return self.blend(frames, correction, look.strength).to(batch)
        result = np.empty(frames.shape, np.float32)
        for frame, out in zip(frames.detach().contiguous().numpy(), result, strict=True):
            self.enhance_planes(Planes.rgb(frame, channels_first=True), Planes.rgb(out, channels_first=True), look)
        return torch.from_numpy(result).to(batch)

    def analyse(self, thumbnail: Tensor, haze: Tensor | None = None) -> Correction:
        """(B, 3, n, n) -> the correction that each picture needs once `haze` has been taken from it."""
        centre, half = bars.find_picture(thumbnail)
        if haze is not None:
            thumbnail = (thumbnail - F.interpolate(haze, thumbnail.shape[2:], mode="bilinear")).clamp(min=0)
        picture = F.adaptive_avg_pool2d(bars.window(thumbnail, centre, half, "nearest"), self.size)
        ones = picture.new_ones(len(picture))
        if self.head is None:
            matrix, veil, amount = (
                ones[:, None].expand(-1, 3).diag_embed(),
                backscatter.constant_backscatter(picture),
                ones,
            )
            direct = (picture - veil[..., None, None]).clamp(min=0)
            grid, _ = self.grid(direct, self.features(direct))
        else:
            levels = Levels.measure(picture)
            both = 4 * torch.cat([picture, levels.stretch(picture)], 1) - 2
            grid, scene = self.grid(both, self.features(picture), self.head.context(levels))
            (matrix, veil), amount = self.head(levels, scene), content(picture)
        grid = bars.window(grid.flatten(1, 2), -centre / half, 1 / half).reshape(grid.shape)
        return Correction(matrix, veil[..., None, None], grid, ones).weaken(amount)

    def features(self, picture: Tensor) -> Tensor:
        return self.prior(2 * F.adaptive_avg_pool2d(picture, self.prior_size) - 1)

    def haze(self, thumbnail: Tensor, look: Look) -> Tensor | None:
        """The depth-dependent backscatter that `look` asks to remove: (B, 3, 64, 64), or None."""
        if not look.dehaze:
            return None
        centre, half = bars.find_picture(thumbnail)
        picture = bars.window(thumbnail.detach(), centre, half, "nearest")
        small = F.adaptive_avg_pool2d(picture, HAZE_SIZE)
        if look.depth == "slowtv":  # in logarithms, or open water would take nine of the ten depth bins
            depth = backscatter.normalise(F.adaptive_avg_pool2d(self.estimate_depth(picture).log(), HAZE_SIZE))
        else:
            depth = backscatter.colour_depth(small)
        return look.dehaze * bars.window(backscatter.haze(small, depth), -centre / half, 1 / half)

    def correct(self, thumbnail: Tensor, look: Look) -> Correction:
        """The whole correction of a batch of stills."""
        haze = self.haze(thumbnail, look)
        return self.analyse(thumbnail, haze).dehazed(haze)

    def thumbnail_size(self, look: Look) -> int:
        return SLOWTV_SIZE if look.dehaze and look.depth == "slowtv" else self.size

    def render(self, frames: Tensor, correction: Correction) -> tuple[Tensor, Tensor]:
        """The differentiable rendering: the result and the illumination, each (B, 3, H, W)."""
        return render_tensor(frames.clamp(0, 1), correction, self.guide, self.limits)

    def blend(self, frames: Tensor, correction: Correction, strength: float) -> Tensor:
        return frames.lerp(self.render(frames, correction)[0], strength)

    @torch.no_grad()
    def render_planes(
        self, source: Planes, target: Planes, correction: Correction, strength: float, threads: int
    ) -> None:
        """Render one stored picture into `target`, which may be `source`."""
        if self.device.type == "cpu":
            render.with_kernel(source, target, correction, self.guide.flatten(), (*self.limits, strength), threads)
        else:
            render.with_torch(source, target, lambda frames: self.blend(frames, correction, strength), self.device)

    @torch.no_grad()
    def enhance_planes(self, source: Planes, target: Planes, look: Look) -> None:
        """Analyse and render one stored picture as a still."""
        correction = self.correct(render.thumbnail(source, self.thumbnail_size(look)).to(self.device), look)
        self.render_planes(source, target, correction, look.strength, torch.get_num_threads())

    def enhance_video(self, source: PathLike, output: PathLike | None = None, **options: Any) -> Path:
        """`undive.enhance_video` with this model."""
        from .pipeline import enhance_video

        return enhance_video(source, output, model=self, **options)

    def estimate_depth(self, batch: Tensor, *, weights: PathLike | None = None) -> Tensor:
        """SlowTV's relative depth (B, 1, H, W), large where far. `weights` is your own copy of `kbr.ckpt`."""
        check_batch(batch)
        network = borrowed(SlowTV, download.SLOWTV, str(weights or ""), self.device)
        return network(batch.to(self.device, torch.float32)).to(batch.device)

    def estimate_flow(self, first: Tensor, second: Tensor, *, weights: PathLike | None = None) -> Tensor:
        """FastFlowNet's flow (B, 2, H, W), x and y in pixels: first(p) matches second(p + flow(p))."""
        check_batch(first)
        check_batch(second)
        if first.shape != second.shape:
            raise ValueError(f"expected frames of one shape, got {tuple(first.shape)} and {tuple(second.shape)}")
        network = borrowed(FastFlowNet, download.FASTFLOWNET, str(weights or ""), self.device)
        return network(*(frame.to(self.device, torch.float32) for frame in (first, second))).to(first.device)

    @classmethod
    def from_pretrained(  # type: ignore[override]
        cls, source: PathLike | None = None, *, device: str | torch.device | None = None, **hub: Any
    ) -> Self:
        """The bundled weights, or those in a folder, a Hub repository or the authors' .pth: strictly, in eval mode.

        `hub` takes `revision`, `token`, `cache_dir` and the like.
        """
        config, state = store.read(store.BUNDLED if source is None else store.locate(source, **hub))
        with torch.random.fork_rng(devices=[]):  # building it draws random numbers, which are the caller's
            model = cls(**config)
        store.fill(model, state)
        return model.to(pick_device(device)).eval()

    def _save_pretrained(self, save_directory: Path) -> None:
        state = {key: value.cpu().contiguous() for key, value in self.state_dict().items()}
        # Half precision halves the file, so use it wherever it loses nothing.
        small = {key: value.half() for key, value in state.items() if value.half().float().equal(value)}
        save_file(state | small, save_directory / store.FILES[1])
        card = save_directory / "README.md"
        if card.exists() and store.is_bundled_card(card):  # its scores may no longer hold
            card.unlink()

    def generate_model_card(self, *args: Any, **kwargs: Any) -> Any:
        from huggingface_hub import ModelCard

        return ModelCard(store.card(self.state_dict()))


@cache
def bundled(device: str | None) -> UnDIVE:
    return UnDIVE.from_pretrained(device=device)


def choose_model(model: UnDIVE | None, look: Look) -> UnDIVE:
    """The caller's model, or the one that `look` names. The bundled one is loaded once."""
    if model is None:
        return UnDIVE.from_pretrained(look.weights, device=look.device) if look.weights else bundled(look.device)
    if look.weights or look.device:
        raise ValueError("pass either model=, or weights= and device=")
    return model

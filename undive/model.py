"""UnDIVE: the networks, how they are loaded and saved, and what users call on them."""

import math
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import PyTorchModelHubMixin
from safetensors.torch import save_file
from torch import Tensor

from .analysis.analyser import Analyser
from .analysis.correction import restore
from .media.planes import Planes
from .nets.enhancer import Config, Networks
from .options import Loading, Look, Options, PathLike, documented
from .render.device import restore_in_bands
from .render.frames import enhance_planes
from .tensors import area_means, is_tracing
from .weights import borrowed, store

OVERSHOOT = 0.5  # bicubic and Lanczos filters reach over a third at a corner between black and white


def pick_device(name: str | torch.device | None) -> torch.device:
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"cannot use device {name!r}: {str(error).splitlines()[0]}") from None


def check_batch(batch: Tensor) -> None:
    if not isinstance(batch, Tensor):
        raise ValueError(f"expected a tensor, got {type(batch).__name__}: undive.enhance takes arrays and PIL images")
    if batch.ndim != 4 or batch.shape[1] != 3 or not batch.numel() or not batch.is_floating_point():
        raise ValueError(f"expected floats of shape (B, 3, H, W), got {batch.dtype} of shape {tuple(batch.shape)}")
    check_range(*(value.item() for value in batch.aminmax()))


def check_range(low: float, high: float) -> None:
    """With room for what resizing and sharpening leave. It is there to catch [0, 255] and [-1, 1]."""
    if math.isnan(low):
        raise ValueError("expected values in [0, 1], got NaN")
    if low < -OVERSHOOT or high > 1 + OVERSHOOT:
        raise ValueError(f"expected values in [0, 1], got {low:g} to {high:g}")


class UnDIVE(Networks, PyTorchModelHubMixin):
    """The enhancer. `UnDIVE.from_pretrained()` gives the trained one; the keywords here are those of config.json."""

    def __init__(self, **config: Any) -> None:
        super().__init__(Config(**config))
        self._hub_mixin_config = {"format_version": store.FORMAT} | asdict(self.config)

    @documented
    def forward(
        self,
        batch: Tensor,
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
    ) -> Tensor:
        """(B, 3, H, W) floats in [0, 1], any size -> the same, on the same device. Each picture is a still.

        On the CPU it is far faster under `torch.no_grad()`, where it takes the kernel.
        """
        look = Look(
            strength=strength,
            exposure=exposure,
            warmth=warmth,
            tint=tint,
            saturation=saturation,
            water=water,
            clarity=clarity,
            dehaze=dehaze,
            depth=depth,
        )
        analyser, tracing = Analyser(self, look), is_tracing()
        if not tracing:
            check_batch(batch)
        frames = batch.to(self.device, torch.float32)
        learning = torch.is_grad_enabled() and any(part.requires_grad for part in (batch, *self.parameters()))
        if learning or tracing or self.device.type != "cpu":
            correction = analyser.correct(area_means(frames, analyser.size).clamp(0, 1))
            if learning or tracing:
                return restore(frames, correction, self)[0].to(batch)
            return restore_in_bands(frames, correction, self).to(batch)
        result = np.empty(frames.shape, np.float32)
        for frame, out in zip(frames.detach().contiguous().numpy(), result, strict=True):
            enhance_planes(Planes.rgb(frame, channels_first=True), Planes.rgb(out, channels_first=True), analyser)
        return torch.from_numpy(result).to(batch)

    @documented
    def enhance_video(
        self,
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
        start: float | str | None = None,
        end: float | str | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        codec: str | None = None,
        crf: float | None = None,
        preset: str = "veryfast",
        compare: bool = False,
        preview: bool = False,
    ) -> Path:
        """`undive.enhance_video` with this model. Returns the output, by default `NAME_enhanced` beside the source."""
        from .pipelines.video import write_video

        return write_video(Path(source), output, self, Options.among(locals()))

    def estimate_nearness(self, batch: Tensor) -> Tensor:
        """The model's own coarse map (B, 1, H, W), from 0 in open water to 1 on the nearest surface. No download."""
        check_batch(batch)
        scene = Analyser(self, Look()).analyse(area_means(batch.to(self.device, torch.float32), self.config.size))
        return F.interpolate(scene.nearness, batch.shape[2:], mode="bilinear").to(batch)

    def estimate_depth(self, batch: Tensor, *, weights: PathLike | None = None) -> Tensor:
        """SlowTV's relative depth (B, 1, H, W), large where far. `weights` is your own copy of `kbr.ckpt`."""
        check_batch(batch)
        network = borrowed.slowtv(self.device, str(weights or ""))
        return network(batch.to(self.device, torch.float32)).to(batch.device)

    def estimate_flow(self, first: Tensor, second: Tensor, *, weights: PathLike | None = None) -> Tensor:
        """FastFlowNet's flow (B, 2, H, W), x and y in pixels: first(p) matches second(p + flow(p))."""
        check_batch(first)
        check_batch(second)
        if first.shape != second.shape:
            raise ValueError(f"expected frames of one shape, got {tuple(first.shape)} and {tuple(second.shape)}")
        network = borrowed.fastflownet(self.device, str(weights or ""))
        return network(*(frame.to(self.device, torch.float32) for frame in (first, second))).to(first.device)

    @classmethod
    def from_pretrained(  # type: ignore[override]
        cls,
        source: PathLike | None = None,
        *,
        device: str | torch.device | None = None,
        revision: str | None = None,
        token: str | bool | None = None,
        cache_dir: str | Path | None = None,
        force_download: bool = False,
        local_files_only: bool = False,
        pretrained_model_name_or_path: PathLike | None = None,
    ) -> Self:
        """The bundled weights, or those in a folder, a Hub repository or the authors' .pth: strictly, in eval mode.

        `device` is by default cuda if there is one. `pretrained_model_name_or_path` is the Hub's name for `source`,
        and the other keywords go to `huggingface_hub.hf_hub_download`.
        """
        if pretrained_model_name_or_path is not None:
            if source is not None:
                raise TypeError("pass either source or pretrained_model_name_or_path")
            source = pretrained_model_name_or_path
        path = store.BUNDLED
        if source is not None:
            path = store.locate(
                source,
                revision=revision,
                token=token,
                cache_dir=cache_dir,
                force_download=force_download,
                local_files_only=local_files_only,
            )
        config, state = store.read(path)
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


def choose_model(model: UnDIVE | None, loading: Loading) -> UnDIVE:
    """The caller's model, or the one that `loading` names. The bundled one is loaded once."""
    if model is not None:
        if loading.weights or loading.device:
            raise ValueError("pass either model=, or weights= and device=")
        return model
    if loading.weights:
        return UnDIVE.from_pretrained(loading.weights, device=loading.device)
    return bundled(loading.device)

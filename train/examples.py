"""Drawing one training example: a real pair, a simulated one, or a picture that should stay as it is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import augment
from data import Pair, Still
from loop import Batch
from overlays import random_overlay
from recipes import SpatialRecipe
from simulator import photo_crop, simulate
from undive.nets.grid import CELLS

REAL, SIMULATED, UNCHANGED = range(3)


class Example(NamedTuple):
    kind: int
    raw: Tensor  # (3, size, size)
    reference: Tensor
    nearness: Tensor | None = None  # (1, size, size)


@dataclass
class Examples:
    sets: list[list[Pair]]
    shares: list[float]
    air: list[Still]  # photos taken in air
    recipe: SpatialRecipe
    thumbnail_size: int

    def photo(self, rng: np.random.Generator) -> Tensor:
        return torch.from_numpy(photo_crop(self.air, self.recipe.size, rng)).permute(2, 0, 1)

    def choose(self, rng: np.random.Generator) -> Example:
        recipe, chance = self.recipe, rng.random()
        if self.air and chance < recipe.simulated:
            return Example(SIMULATED, *simulate(self.air, recipe.size, rng, shallow=chance < recipe.shallows))
        pairs = self.sets[rng.choice(len(self.sets), p=np.divide(self.shares, sum(self.shares)))]
        pair = pairs[rng.integers(len(pairs))]
        if not recipe.augment:
            return Example(REAL, *augment.squashed(pair, recipe.size))
        raw, reference, nearness = augment.reframed(pair, recipe.size, rng)
        if chance < 1 - recipe.unchanged:
            if nearness is not None:
                nearness = nearness * (0.2 + 0.8 * augment.textured(raw))  # the labels call much open water near
            return Example(REAL, augment.degraded(raw, rng), reference, nearness)
        if rng.random() < 0.25:
            return Example(REAL, *augment.distant(raw, rng), torch.full_like(raw[:1], 0.05))
        if self.air and rng.random() < 0.65:
            photo = self.photo(rng)
            return Example(UNCHANGED, photo, photo)
        make = (augment.flat, augment.dark, augment.pale)[rng.choice(3, p=(0.15, 0.4, 0.45))]
        return Example(UNCHANGED, *make(raw, rng))

    def __call__(self, rng: np.random.Generator) -> Batch:
        recipe = self.recipe
        kind, raw, reference, nearness = self.choose(rng)
        wet = torch.full_like(raw[:1], kind != UNCHANGED)
        if kind != UNCHANGED and self.air and rng.random() < recipe.over_under:
            above, dry = augment.above_water(self.photo(rng), rng)
            raw, reference, wet = raw.lerp(above, dry), reference.lerp(above, dry), 1 - dry
            nearness = None if nearness is None else nearness * wet
        if kind == REAL and rng.random() < recipe.log_curves:
            raw = augment.flattened(raw, rng)

        thumbnail = F.adaptive_avg_pool2d(raw, self.thumbnail_size)
        ink, opacity = torch.zeros_like(thumbnail), torch.zeros_like(thumbnail[:1])
        if rng.random() < recipe.overlays:
            ink, opacity = random_overlay(self.thumbnail_size, rng)
        sample = (slice(None), *[slice(recipe.stride // 2, None, recipe.stride)] * 2)
        known = torch.ones_like(wet) if nearness is None else nearness
        return {
            "kind": torch.tensor(kind),
            "clean": thumbnail,
            "thumbnail": thumbnail * (1 - opacity) + ink,
            "overlay": (4 * F.max_pool2d(opacity, 2)).clamp(max=1),
            "raw": raw[sample],
            "reference": reference[sample],
            "wet": wet[sample],
            "nearness": known[sample],
            "cells": F.adaptive_avg_pool2d(known, CELLS),
            "has_nearness": torch.tensor(float(nearness is not None)),
        }

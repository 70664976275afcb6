"""The settings of the enhancer's two stages. Every field is also a command-line option."""

from dataclasses import asdict, dataclass, replace

from loop import Recipe


@dataclass(frozen=True)
class SpatialRecipe(Recipe):
    """The defaults are the paper's."""

    stride: int = 1  # the losses see every nth pixel
    augment: bool = False
    # Shares of the examples.
    simulated: float = 0.0  # these need --air
    shallows: float = 0.0  # counted among the simulated
    unchanged: float = 0.0  # flat, dark, pale and distant scenes, and photos taken in air
    overlays: float = 0.0
    log_curves: float = 0.0
    over_under: float = 0.0  # these need --air
    # Weights of the losses, beside reconstruction's 1.
    smoothness: float = 0.2
    colour: float = 0.1
    tone: float = 0.0
    truth: float = 0.0
    mask: float = 0.0
    nearness: float = 0.0
    framing: float = 0.0
    halo: float = 0.0
    water: float = 0.0
    blotches: float = 0.0
    purple: float = 0.0
    glare: float = 0.0
    unevenness: float = 0.0


@dataclass(frozen=True)
class TemporalRecipe(SpatialRecipe):
    temporal: float = 40.0  # the authors weigh it by 20, against half of the spatial loss
    clip_share: float = 1.0  # pairs of frames in a batch, for each pair of pictures


SPATIAL = SpatialRecipe(
    batch=16, lr=1.5e-3, size=128, steps=6000, weight_decay=0.05, save_every=500, stride=4, augment=True,
    simulated=0.33, unchanged=0.17, overlays=0.4, log_curves=0.08, over_under=0.04,
    smoothness=0.02, tone=1.0, truth=2.5, mask=1.0, nearness=1.0,
    framing=1.0, halo=0.5, water=0.8, blotches=3.0, purple=3.0,
)  # fmt: skip
TEMPORAL = TemporalRecipe(
    **asdict(replace(SPATIAL, lr=4e-4, steps=1200, seed=1, tone=1.6, simulated=0.4, shallows=0.1)),
    temporal=2.0,
    clip_share=0.125,
)

"""A model's networks, set to a look: from thumbnails, as they are stored, to scenes and corrections."""

from dataclasses import dataclass

from torch import Tensor

from ..media.orientation import BOTTOM_UP, RIGHT_TO_LEFT, SIDEWAYS
from ..nets.enhancer import Networks
from ..nets.grid import CELLS
from ..nets.nearness import coarse
from ..options import Look
from ..tensors import area_means
from ..weights import borrowed
from . import backscatter, letterbox
from .correction import Correction
from .grade import graded
from .open_water import keeping_water
from .rust import with_red_limit
from .scene import Scene, colour_nearness, find_scene, unobscured

SLOWTV_SIZE = 512


def mirrored(maps: Tensor, orientation: int) -> Tensor:
    axes = [axis for axis, reversed_in in ((2, BOTTOM_UP), (3, RIGHT_TO_LEFT)) if orientation in reversed_in]
    return maps.flip(axes) if axes else maps


def as_shown(maps: Tensor, orientation: int) -> Tensor:
    return mirrored(maps.mT if orientation in SIDEWAYS else maps, orientation)


def as_stored(maps: Tensor, orientation: int) -> Tensor:
    maps = mirrored(maps, orientation)
    return maps.mT if orientation in SIDEWAYS else maps


@dataclass(frozen=True)
class Analyser:
    """Thumbnails are (B, 3, size, size) in [0, 1], on the networks' device."""

    networks: Networks
    look: Look
    orientation: int = 1  # EXIF's: nearness depends on which way is up
    locked: Scene | None = None  # the one scene that every picture gets

    @property
    def size(self) -> int:
        slowtv = self.look.dehaze and self.look.depth == "slowtv" and self.locked is None
        return SLOWTV_SIZE if slowtv else self.networks.config.size

    def analyse(self, thumbnail: Tensor) -> Scene:
        if self.locked is not None:
            return Scene(
                *(field.to(thumbnail.device).expand(len(thumbnail), *field.shape[1:]) for field in self.locked)
            )
        networks = self.networks
        orientation = self.orientation if networks.nearness else 1  # a model without it has no idea of up
        thumbnail = as_shown(thumbnail, orientation)
        centre, half = letterbox.find_picture(thumbnail)
        picture = letterbox.window(thumbnail, centre, half, "nearest")
        size = networks.config.size
        clear = unobscured(networks, picture if self.size == size else area_means(picture, size))
        scene, seen = find_scene(networks, clear), coarse(clear)
        if networks.nearness:
            scene = keeping_water(scene, seen)
        scene = with_red_limit(scene, seen, networks)
        if self.look.dehaze:
            scene = self.with_haze(scene, picture.detach())

        def in_frame(maps: Tensor) -> Tensor:
            return letterbox.window(maps, -centre / half, 1 / half)

        if not networks.nearness:  # only then does the grid vary from place to place
            scene = scene._replace(grid=in_frame(scene.grid.flatten(1, 3)).view_as(scene.grid))
        return scene._replace(nearness=as_stored(in_frame(scene.nearness), orientation))

    def with_haze(self, scene: Scene, picture: Tensor) -> Scene:
        """With the nearness that the look asks for, and the haze that goes with it."""
        if self.look.depth == "slowtv":  # in logarithms, or open water would take nine of the ten depth bins
            depth = borrowed.slowtv(picture.device)(picture).log()
            scene = scene._replace(nearness=1 - backscatter.normalise(area_means(depth, CELLS)))
        elif self.look.depth == "colour":
            scene = scene._replace(nearness=colour_nearness(picture))
        return scene._replace(haze=backscatter.haze(picture, scene.nearness.detach(), scene.water))

    def correction(self, scene: Scene, thumbnail: Tensor) -> Correction:
        """For frames of this scene, with the user's controls."""
        return graded(scene, thumbnail, self.look, self.networks, locked=self.locked is not None)

    def correct(self, thumbnail: Tensor) -> Correction:
        """The whole correction of a batch of stills."""
        return self.correction(self.analyse(thumbnail), thumbnail)

"""CmapAug: grey to colour through a random Matplotlib colormap."""

from functools import cache
from typing import Annotated

import numpy as np
import torch
from pydantic import AfterValidator, Field, validate_call
from torch import Tensor

from chromaseg.augment.base import Draws, Transform
from chromaseg.augment.filters import levels

COLORMAPS = (
    *("viridis", "plasma", "inferno", "magma", "bone", "pink", "spring", "summer", "autumn", "winter", "cool"),
    *("Wistia", "hot", "afmhot", "gist_heat", "copper", "hsv", "ocean", "gist_earth", "terrain", "gist_stern"),
    *("gnuplot", "gnuplot2", "CMRmap", "cubehelix", "brg", "gist_rainbow", "rainbow", "jet", "turbo"),
    *("nipy_spectral", "gist_ncar"),
)


@cache
def table(name: str) -> Tensor:
    """A map's 256 colours, as RGBA."""
    from matplotlib import colormaps

    if name not in colormaps:
        raise ValueError("Matplotlib has no colormap of that name")
    return torch.from_numpy(colormaps[name]((np.arange(256) + 0.5) / 256).astype(np.float32))


def _known(name: str) -> str:
    if name not in COLORMAPS:
        table(name)
    return name


Colormap = Annotated[str, AfterValidator(_known)]


def colourise(images: Tensor, tables: Tensor) -> Tensor:
    """(N, C, H, W) to (N, 3C, H, W), through one table (256, 4) or one per image (N, 256, 4)."""
    if images.is_cpu and not torch.compiler.is_compiling():
        # NumPy copies a 16-byte row in one move, where torch goes value by value. Hence the tables' fourth column.
        colours, places = torch.empty(*images.shape, 4), np.empty(images.shape[1:], np.intp)
        for grey, rows, out in zip(images.detach().numpy(), tables.expand(len(images), -1, -1), colours, strict=True):
            np.multiply(grey, 256, out=places, casting="unsafe")
            rows.numpy().take(places, 0, out.numpy(), mode="clip")
    else:
        first = 256 * torch.arange(len(tables), device=images.device).view(-1, 1, 1, 1) if tables.ndim == 3 else 0
        colours = tables.to(images.device).view(-1, 4)[levels(images).long() + first]
    return colours[..., :3].movedim(-1, 2).flatten(1, 2)


class CmapAug(Transform):
    """Every image goes through one of `maps`, drawn per image. In `eval()` mode all go through `test_map`."""

    in_place = False
    tables: Tensor

    @validate_call
    def __init__(
        self, maps: Annotated[tuple[Colormap, ...], Field(min_length=1)] = COLORMAPS, test_map: Colormap = "gnuplot2"
    ) -> None:
        super().__init__()
        self.maps, self.test_map = maps, test_map
        self.register_buffer("tables", torch.stack([table(name) for name in maps]), persistent=False)

    def run(self, images: Tensor, masks: Tensor | None, draws: Draws) -> tuple[Tensor, Tensor | None]:
        return colourise(images, self.tables.to(images.device)[draws.integers(len(self.maps), len(images))]), masks

    def fixed(self, images: Tensor) -> Tensor:
        return colourise(images, table(self.test_map))

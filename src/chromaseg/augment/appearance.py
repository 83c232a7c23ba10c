"""Transforms of brightness and contrast."""

from pydantic import validate_call
from torch import Tensor

from chromaseg.augment.base import Chance, Draws, PositiveRange, Range, Transform
from chromaseg.augment.filters import smooth_field


class Brightness(Transform):
    @validate_call
    def __init__(self, shift: Range = (-0.1, 0.1), p: Chance = 0.5) -> None:
        super().__init__(p)
        self.shift = shift

    def change(self, images: Tensor, masks: Tensor | None, draws: Draws) -> Tensor:
        return images.add_(draws.each(self.shift, images))


class Gamma(Transform):
    @validate_call
    def __init__(self, gamma: PositiveRange = (0.5, 4.5), p: Chance = 0.5) -> None:
        super().__init__(p)
        self.gamma = gamma

    def change(self, images: Tensor, masks: Tensor | None, draws: Draws) -> Tensor:
        # Faster than `pow`; the floors keep clear of slow denormals.
        return images.clamp_(min=1e-30).log2_().mul_(draws.each(self.gamma, images)).clamp_(min=-40).exp2_()


class Perturb(Transform):
    @validate_call
    def __init__(self, scale: Range = (0.9, 1.1), shift: Range = (-0.1, 0.1), p: Chance = 0.5) -> None:
        super().__init__(p)
        self.scale, self.shift = scale, shift

    def change(self, images: Tensor, masks: Tensor | None, draws: Draws) -> Tensor:
        return images.mul_(draws.each(self.scale, images)).add_(draws.each(self.shift, images))


class BiasField(Transform):
    """Smooth shading, as from an MR coil."""

    @validate_call
    def __init__(self, strength: Range = (0, 0.3), p: Chance = 0.5) -> None:
        super().__init__(p)
        self.strength = strength

    def change(self, images: Tensor, masks: Tensor | None, draws: Draws) -> Tensor:
        field = smooth_field(draws.normal(len(images), 1, 4, 4) * draws.each(self.strength, images), images)
        return images.mul_(field.exp_())


class Haze(Transform):
    """A mottled floor under the signal, like an MR scan's noise and ghosts, so that lung and air are not pure black."""

    @validate_call
    def __init__(self, level: Range = (0, 0.15), p: Chance = 0.5) -> None:
        super().__init__(p)
        self.level = level

    def change(self, images: Tensor, masks: Tensor | None, draws: Draws) -> Tensor:
        count, channels = images.shape[:2]
        fine, coarse = (smooth_field(draws.normal(count, c, n, n), images) for c, n in ((channels, 56), (1, 5)))
        floor = (0.3 * fine + 0.4 * coarse).exp_().mul_(draws.each(self.level, images))
        return images.square_().addcmul_(floor, floor).sqrt_()


class Rescale(Transform):
    """Stretches each image so that its brightest pixels reach `top`, as normalising a scan by a percentile does."""

    @validate_call
    def __init__(self, top: PositiveRange = (0.75, 1.15), p: Chance = 0.8) -> None:
        super().__init__(p)
        self.top = top

    def change(self, images: Tensor, masks: Tensor | None, draws: Draws) -> Tensor:
        sample = images[:, :, ::4, ::4].flatten(1)
        bright = sample.topk(1 + sample.shape[1] // 200).values[:, -1].clamp(min=0.1)
        return images.mul_(draws.each(self.top, images) / bright.view(-1, 1, 1, 1))

"""Batched image operations with no randomness of their own."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F


def gaussian(images: Tensor, sigma: Tensor, largest: float) -> Tensor:
    """Blur each image by its own sigma, at most `largest`, with the edge pixels repeated."""
    radius = max(1, math.ceil(3 * largest - 0.5))
    kernel = (-0.5 * (torch.arange(-radius, radius + 1, device=images.device) / sigma.view(-1, 1)) ** 2).softmax(1)
    taps = F.threshold(kernel, 1e-5, 0).T[..., None, None, None]  # Tiny weights would breed slow denormals.
    # Shifted sums: a grouped convolution with so few groups takes three times as long on a CPU.
    result = F.pad(images, (radius,) * 4, mode="replicate")
    for axis in (2, 3):
        source, length = result, images.shape[axis]
        result = source.narrow(axis, 0, length) * taps[0]
        for shift in range(1, len(taps)):
            result.addcmul_(source.narrow(axis, shift, length), taps[shift])
    return result


def bumps(length: int, centres: int, sigma: Tensor, margin: float = 0) -> Tensor:
    """(N, length, centres): evenly spread Gaussian bumps, scaled so that unit noise on them has unit variance."""
    places = torch.linspace(-margin, length - 1 + margin, centres, device=sigma.device)
    distances = (torch.arange(length, device=sigma.device)[:, None] - places) / sigma.view(-1, 1, 1)
    return F.normalize((-0.5 * distances.square().clamp(max=40)).exp(), dim=2)


def smooth_field(noise: Tensor, like: Tensor) -> Tensor:
    """A coarse grid of unit noise (N, C, rows, columns) as a smooth field of unit variance, the size of `like`."""
    rows, columns = (
        bumps(length, count, like.new_full((1,), 0.7 * length / (count - 1)))[0]
        for length, count in zip(like.shape[-2:], noise.shape[-2:], strict=True)
    )
    return rows @ noise @ columns.T


def levels(images: Tensor) -> Tensor:
    """Each pixel's place in a table of 256 entries, as Matplotlib finds it."""
    return (images * 256).int().clamp_(0, 255)


def interpolate(xs: Tensor, ys: Tensor) -> Tensor:
    """The lines through the points (xs, ys), each (..., points) with rising xs, as tables (..., 256) over 0..1."""
    grey = torch.linspace(0, 1, 256, device=xs.device).expand(*xs.shape[:-1], -1).contiguous()
    right = torch.searchsorted(xs.contiguous(), grey).clamp(1, xs.shape[-1] - 1)
    x0, x1, y0, y1 = (values.gather(-1, index) for values in (xs, ys) for index in (right - 1, right))
    return torch.lerp(y0, y1, ((grey - x0) / (x1 - x0).clamp(min=1e-6)).clamp(0, 1))


def look_up(tables: Tensor, places: Tensor) -> Tensor:
    """Each image through its own table."""
    return tables.flatten(1).gather(1, places.flatten(1)).view(places.shape)


def unit_range(images: Tensor) -> Tensor:
    low, high = images.amin((1, 2, 3), keepdim=True), images.amax((1, 2, 3), keepdim=True)
    return (images - low) / (high - low).clamp(min=1e-12)

"""The training loss and the validation score."""

import torch
from torch import Tensor
from torch.nn import functional as F


def middle(masks: Tensor) -> Tensor:
    """The mask of the slice itself, without those of its context."""
    return masks[:, masks.shape[1] // 2, None]


def loss(scores: Tensor, masks: Tensor, labels: int, cross_entropy: float) -> Tensor:
    """Soft Dice over the batch, plus cross-entropy. Classes beyond the first `labels` share half the Dice weight.

    Where the scores are coarser than the masks, the target is each class's share of the pixel, which keeps the
    border's place within it.
    """
    parts = F.pixel_unshuffle(middle(masks), masks.shape[-1] // scores.shape[-1]).long()
    logs = scores.to(torch.float32, memory_format=torch.contiguous_format).log_softmax(1)
    target = torch.zeros_like(logs).scatter_add_(1, parts, logs.new_full((), 1 / parts.shape[1]).expand(parts.shape))
    found, wanted = logs[:, 1:].exp(), target[:, 1:]
    misses = 1 - (2 * (found * wanted).sum((0, 2, 3)) + 1) / ((found.square() + wanted.square()).sum((0, 2, 3)) + 1)
    total = misses[:labels].mean() + (0.5 * misses[labels:].mean() if len(misses) > labels else 0)
    return total - cross_entropy * logs.gather(1, parts).mean() if cross_entropy else total


def slice_dice(probabilities: Tensor, masks: Tensor) -> Tensor:
    """The Dice of each slice and label, less those that are empty in both the truth and the prediction."""
    found = probabilities > 0.5
    wanted = middle(masks) == torch.arange(1, found.shape[1] + 1, device=masks.device)[:, None, None]
    total = found.sum((2, 3)) + wanted.sum((2, 3))
    return (2 * (found & wanted).sum((2, 3)) / total)[total > 0]

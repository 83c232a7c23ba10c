import numpy as np
import pytest
import torch

from chromaseg import Volume
from chromaseg.prepare import Preparation, prepare
from chromaseg.training.store import SliceStore


@pytest.fixture
def store():
    """Scans of 3 mm and 9 mm slices. A slice's mask is its number, from 0 and from 100, as is its grey level."""
    store = SliceStore((32, 32))
    for first, thickness in ((0, 3), (100, 9)):
        scan = Volume(np.broadcast_to(np.arange(21.0), (32, 32, 21)), np.diag([2, 2, thickness, 1]), "MR")
        slices = prepare(scan, Preparation(intensity="volume", size=(32, 32), context_mm=9))
        store.add(slices, slices.sample(first + scan.array.astype(np.uint8)))
    yield store
    store.close()


def test_context_stays_within_its_scan(store):
    assert store.batch([1, 20, 21])[1][..., 0, 0].tolist() == [[0, 1, 4], [17, 20, 20], [100, 100, 101]]


def test_a_flat_cut_is_the_slice_itself(store):
    indices = [0, 10, 20, 21, 41]
    for bent, plain in zip(store.batch(indices, torch.zeros(5, 32, 32)), store.batch(indices), strict=True):
        assert torch.equal(bent, plain)


def test_image_and_mask_bend_together_and_never_reach_another_scan(store):
    heights = torch.linspace(-50, 50, 32).expand(2, 32, 32)
    images, masks = store.batch([10, 23], heights)
    thin = (10 + heights[0] / 3).clamp(0, 20)
    assert torch.allclose(20 * images[0, 1], thin, atol=0.02) and torch.equal(masks[0, 1], thin.round().byte())
    assert torch.equal(masks[1, 1] - 100, (2 + heights[1] / 9).clamp(min=0).round().byte())
    assert (20 * images - masks % 100).abs().max() < 0.52

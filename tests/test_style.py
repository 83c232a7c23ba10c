import os

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from chromaseg import InputError, augment
from chromaseg.networks.restyler import Restyler


def published_shapes():
    convolutions = {"0.conv": (32, 3, 9), "1.conv": (64, 32, 3), "2.conv": (128, 64, 3)}
    convolutions |= {f"{n}.conv{k}": (128, 128, 3) for n in range(3, 8) for k in (1, 2)}
    styled = {"8.conv": (64, 128, 3), "9.conv": (32, 64, 3), "10.conv": (3, 32, 9)}
    shapes = {name: (o, i, k, k) for name, (o, i, k) in (convolutions | styled).items()}
    for name, shape in list(shapes.items())[3:]:
        shapes |= {name.replace("conv", f"fc_{part}"): (shape[0], 100) for part in ("gamma", "beta")}
    return {
        f"layers.{n}.{part}": s if part == "weight" else s[:1] for n, s in shapes.items() for part in ("weight", "bias")
    }


def test_the_architecture_is_the_published_one():
    network = Restyler()
    assert sum(parameter.numel() for parameter in network.parameters()) == 1_954_593
    assert {name: tuple(value.shape) for name, value in network.state_dict().items()} == published_shapes()


def test_files_with_the_published_keys_load_and_are_used(tmp_path, monkeypatch):
    monkeypatch.setenv("CHROMASEG_PRECISION", "float32")
    torch.manual_seed(0)
    state = {name: 0.1 * torch.randn(shape) for name, shape in published_shapes().items()}
    mean, own = torch.randn(2, 1, 100)
    torch.save({"state_dict_ghiasi": state}, tmp_path / "checkpoint_transformer.pth")
    embeddings = {
        "pbn_embedding_mean": mean,
        "pbn_embedding_covariance": torch.zeros(100, 100),
        "imagenet_embedding_mean": own,
    }
    torch.save(embeddings, tmp_path / "checkpoint_embeddings.pth")
    network, grey = Restyler(), torch.rand(1, 1, 32, 32)
    network.load_state_dict(state)
    red, green, blue = network(grey.expand(-1, 3, -1, -1), (mean + own) / 2)[0]
    found = augment.StyleAug(p=1, weights=tmp_path)(grey)[0, 0]
    assert torch.allclose(found, 0.299 * red + 0.587 * green + 0.114 * blue, atol=1e-4)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict_ghiasi": Trap()}, tmp_path / "checkpoint_transformer.pth")
    with pytest.raises(InputError):
        augment.StyleAug(weights=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_our_weights_change_contrast_and_texture_and_keep_the_anatomy():
    from chromaseg.datasets.phantoms import phantom

    scan, mask = phantom(0, "CT", (128, 128, 8))
    grey = torch.from_numpy((scan.array[:, :, 4].T + 125) / 400).float().clamp(0, 1)[None, None]
    styled = augment.StyleAug(p=1)(grey.expand(12, -1, -1, -1), generator=torch.Generator().manual_seed(0))
    liver = torch.from_numpy(mask.array[:, :, 4].T == 1)
    detail = (styled - F.avg_pool2d(styled, 5, 1, 2))[:, 0, liver].std(1)
    assert (styled - grey).abs().mean() > 0.1 and styled[:, 0, liver].mean(1).std() > 0.02
    assert detail.max() > 1.4 * detail.min()
    assert min(np.corrcoef(image.flatten(), grey.flatten())[0, 1] for image in styled) > 0.6

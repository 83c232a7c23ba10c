import numpy as np
import pytest
import torch
from PIL import Image

import chromaseg
from chromaseg.core.colours import label_colour
from chromaseg.training.loop import Trainer
from chromaseg.workflows import preview
from tests.support import TINY
from tests.test_plugins import PLUGIN, forget_plugins


@pytest.fixture
def tiles(monkeypatch):
    """What goes onto the sheet."""
    shown, contact_sheet = [], preview.contact_sheet
    monkeypatch.setattr(preview, "contact_sheet", lambda *given: shown.extend(given[0]) or contact_sheet(*given))
    return shown


@pytest.mark.parametrize(("strategy", "columns"), [("maps", 7), ("ex+cmap", 4), ("default", 4)])
def test_the_tiles_differ(tmp_path, cli, ct, strategy, columns):
    scan = ct / "imagesTr/phantom_010_0000.nii.gz"
    assert cli("preview", scan, "-o", tmp_path / "s.png", "--strategy", strategy).code == 0
    sheet = np.asarray(Image.open(tmp_path / "s.png"))
    assert len({tile[40:150].tobytes() for tile in np.split(sheet, columns, 1)}) == columns


def test_slices_that_stay_as_scanned_are_moved_but_keep_their_grey_levels(tmp_path, pair, tiles):
    (tmp_path / "mine.toml").write_text(
        '[[step]]\ntransform = "flip"\np = 1\n[[step]]\ntransform = "perturb"\nscale = [0, 0]\nshift = [0, 0]\np = 1'
    )
    config = {"as_scanned": 0.25, "bend_mm": 0}
    chromaseg.preview([pair], tmp_path / "s.png", tmp_path / "mine.toml", config=config, position=0.5)
    original, *drawn = (tile.image for tile in tiles)
    assert all(torch.allclose(image, original.flip(-1), atol=1e-3) for image in drawn[:2])
    assert not any(image.any() for image in drawn[2:8])


def test_the_sheet_shows_the_batches_that_training_takes(tmp_path, pair, tiles, monkeypatch):
    batches, batch = [], Trainer.batch
    monkeypatch.setattr(Trainer, "batch", lambda trainer: batches.append(batch(trainer)) or batches[-1])
    config = {"network": {"kind": "unet", "width": 2}, "sampling": "patches", "preparation": {"size": [32, 48]}}
    chromaseg.train([pair], labels="spleen", config=config, steps=2, seed=3)
    chromaseg.preview([pair], tmp_path / "s.png", labels="spleen", config=config, seed=3)
    assert torch.equal(torch.cat([tile.image for tile in tiles[1:]]), torch.cat([b.images for b in batches])[:15, 1])
    assert torch.equal(torch.stack([tile.mask for tile in tiles[1:]]), torch.cat([b.masks for b in batches])[:15, 1])
    assert (np.asarray(Image.open(tmp_path / "s.png")) == label_colour(1)).all(2).any()


def test_one_slice_through_a_plugin(tmp_path, cli, ct, tiles, monkeypatch):
    forget_plugins(monkeypatch)
    (tmp_path / "mine.py").write_text(PLUGIN)
    command = "preview", ct, "-o", tmp_path / "s.png", "--strategy", "invert", "--preset", "paper-small"
    cli(*command).refused("--plugin")
    assert cli(*command, "--position", 0.7, "--plugin", tmp_path / "mine.py").code == 0
    assert len(tiles) == 16 and tiles[0].mask.any()
    assert all(torch.equal(tile.image, 1 - tiles[0].image) for tile in tiles[1:])


@pytest.mark.parametrize(("name", "position", "cause"), [("s.nii.gz", None, r"\.png"), ("s.png", 2, "0 to 1")])
def test_mistakes(tmp_path, pair, name, position, cause):
    with pytest.raises(chromaseg.InputError, match=cause):
        chromaseg.preview([pair], tmp_path / name, config=TINY, position=position)

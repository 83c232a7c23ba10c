import numpy as np
import pytest
import torch

from chromaseg import Segmenter, Volume
from chromaseg.model.cleanup import Rule
from chromaseg.training.shapes import shapes_in
from tests.toys import GRID, toy

RIGHT, LEFT = np.s_[8:20, 16:32, 10:18], np.s_[28:40, 16:32, 10:18]


class Kidneys(torch.nn.Module):
    """Takes what is bright for a kidney, on either side. Outside these `rows` it is not sure of the left one."""

    def __init__(self, rows):
        super().__init__()
        self.rows, self.gain = rows, torch.nn.Parameter(torch.tensor(40.0))

    def forward(self, slices):
        found, middle = self.gain * (slices - 0.6), slices.shape[3] // 2
        right, left = torch.full_like(found, -20), torch.full_like(found, -20)
        left[..., middle:] = found[..., middle:].clamp(max=-0.5)
        right[..., :middle], left[..., self.rows, middle:] = found[..., :middle], found[..., self.rows, middle:]
        return torch.cat([torch.zeros_like(found), right, left], 1)


def model(rows, **rule):
    rules = dict.fromkeys(["right_kidney", "left_kidney"], Rule(pieces=1, area_mm2=0, **{"second_look": True} | rule))
    return toy(dict.fromkeys(rules, 1.0), network=Kidneys(rows)).changed(cleanup=rules)


def scan(*bright):
    image = np.full((48, 48, 22), 20, np.int16)
    image[[0, -1]] = image[:, [0, -1]] = 0
    for box in bright:
        image[box] = 100
    return Volume(image, GRID, "MR")


def left_share(segmenter, volume):
    return (segmenter.predict(volume, trust_header=True).array[LEFT] == 2).mean()


@pytest.mark.parametrize("rows", [slice(0), slice(22, 24)], ids=["missed", "partly found"])
def test_an_organ_is_found_as_its_twin_in_a_mirror(rows):
    assert left_share(model(rows, second_look=False), scan(RIGHT, LEFT)) < 0.2
    assert left_share(model(rows), scan(RIGHT, LEFT)) > 0.95
    assert left_share(Segmenter.load([model(rows), model(rows)]), scan(RIGHT, LEFT)) > 0.95


class SmallOrgansOnly(torch.nn.Module):
    """Takes what is bright for the organ, but is unsure of every row in which that is over 14 pixels wide."""

    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(40.0))

    def forward(self, slices):
        found = self.gain * (slices - 0.6)
        is_too_wide = (found > 0).sum(3, keepdim=True) > 14
        return torch.cat([torch.zeros_like(found), torch.where(is_too_wide, found.clamp(max=-0.5), found)], 1)


def test_an_enlarged_organ_is_found_whole_in_a_smaller_view():
    enlarged = scan(np.s_[12:28, 16:32, 6:16], np.s_[16:24, 32:36, 6:16])
    blind = toy({"spleen": 1.0}, network=SmallOrgansOnly(), size=(64, 64))
    looking = blind.changed(cleanup={"spleen": Rule(pieces=1, area_mm2=0, second_look=True)})
    before, after = (each.predict(enlarged, True).array[enlarged.array == 100].mean() for each in (blind, looking))
    assert before < 0.2 and after > 0.9


def test_a_second_look_takes_nothing_from_a_surer_label():
    class WithSpleen(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.kidneys = Kidneys(slice(0))

        def forward(self, slices):
            spleen = 40 * (slices - 0.6)
            spleen[..., : slices.shape[3] // 2] = -20
            return torch.cat([self.kidneys(slices), spleen], 1)

    rules = dict.fromkeys(["right_kidney", "left_kidney", "spleen"], Rule(pieces=1, area_mm2=0, second_look=True))
    found = toy(dict.fromkeys(rules, 1.0), network=WithSpleen()).changed(cleanup=rules).assess(scan(RIGHT, LEFT), True)
    assert not found.final[1].any() and (found.mask.array[LEFT] == 3).mean() > 0.95


def test_a_scan_with_no_convincing_organ_gets_no_second_look():
    assert left_share(model(slice(22, 24)), scan(LEFT)) < 0.2


def test_an_organ_that_was_removed_is_not_made_up():
    assert model(slice(None)).assess(scan(RIGHT), trust_header=True).missing == ["left_kidney"]


def test_a_good_mask_costs_no_second_look():
    segmenter, seen = model(slice(None)), []
    network = segmenter.slice_model
    segmenter.slice_model = lambda slices: seen.append(len(slices)) or network(slices)
    assert left_share(segmenter, scan(RIGHT, LEFT)) > 0.95 and sum(seen) == 22


def test_a_larger_lookalike_far_from_the_other_organs_gives_way():
    with_lookalike = scan(RIGHT, LEFT, np.s_[26:44, 8:40, 1:6])
    assert left_share(model(slice(None)), with_lookalike) == 0
    assert left_share(model(slice(None), beside_others=True), with_lookalike) > 0.95


def test_training_notes_which_labels_share_slices_with_a_wanted_one():
    masks = np.zeros((10, 8, 8), np.uint8)
    masks[0:3, 0], masks[2:4, 2], masks[6:9, 4], masks[6:9, 6] = 1, 2, 3, 4
    shapes = shapes_in(masks, (1, 1, 1), label_count=3)
    assert [shapes[number].beside_others for number in (1, 2, 3, 4)] == [True, True, False, True]

"""The fingerprint and the rules, on made-up anatomies whose right plan is known."""

import numpy as np
import pytest
import torch

import chromaseg
from chromaseg import Volume
from chromaseg.training import data, losses
from chromaseg.training.plan import make_plan
from chromaseg.training.request import Request
from chromaseg.training.sampling import Sampler
from tests.support import turned


def body(labels, *, across=(360, 260), pixel=2.0, step=2.0, slices=6, modality="MR", lopsided=False):
    """An oval body with discs in it. `labels` gives each name its (x, y, radius) in mm and its grey value."""
    side = round(1.2 * max(across) / pixel)
    x, y = (np.indices((side, side)) - side / 2) * pixel
    inside = np.hypot(2 * x / across[0], 2 * y / across[1]) < 1
    image = np.where(inside, 40.0, -1000.0) if modality == "CT" else 300.0 * inside
    if lopsided:
        image = 300.0 * (np.abs(x - y) < 0.2 * across[0]) * inside + 40 * inside
    mask = np.zeros(image.shape, np.uint8)
    for number, (left, back, radius, grey) in enumerate(labels.values(), 1):
        disc = np.hypot(x - left, y - back) < radius
        image[disc], mask[disc] = grey, number
    affine, names = np.diag([pixel, pixel, step, 1]), {name: number for number, name in enumerate(labels, 1)}
    image, mask = (np.repeat(plane[..., None], slices, 2) for plane in (image.astype(np.int16), mask))
    return Volume(image, affine, modality), Volume(mask, affine, labels=names)


def plan_of(pair, **settings):
    cases = chromaseg.find([pair]).cases
    return make_plan(Request.of(settings, {}), cases, [])


ORGAN = {"liver": (-60, 0, 60, 100)}
WITH_A_GLAND = ORGAN | {"gland": (80, 40, 5, 150)}


def test_thick_labels_get_whole_slices_and_a_thin_one_gets_fine_patches():
    coarse, fine = (plan_of(body(labels, pixel=1.0)).recipe for labels in (ORGAN, WITH_A_GLAND))
    assert coarse.sampling == "slices" and 2 < coarse.preparation.pixel_mm < 3
    assert (np.multiply(coarse.preparation.size, coarse.preparation.pixel_mm) > (260, 360)).all()
    assert fine.sampling == "patches" and fine.network.options["full_resolution"] and fine.bend_mm == 0
    assert fine.preparation.pixel_mm < 1.1 and fine.preparation.size[0] * fine.preparation.pixel_mm >= 118


def test_half_of_a_batch_keeps_its_contrast_only_where_repainting_would_lose_a_thin_label():
    thin = body(ORGAN | {"gland": (80, 40, 2, 150)}, pixel=1.0)
    assert plan_of(thin).recipe.as_scanned == 0.5
    assert plan_of(thin, strategy="gin").recipe.as_scanned == plan_of(body(ORGAN)).recipe.as_scanned == 0


def test_a_mouse_gets_the_plan_of_a_person_in_proportion():
    person = plan_of(body(ORGAN)).recipe.preparation
    mouse = plan_of(body({"liver": (-6, 0, 6, 100)}, across=(36, 26), pixel=0.2, step=0.2)).recipe.preparation
    assert mouse.size == person.size
    assert (mouse.pixel_mm, mouse.context_mm) == pytest.approx((person.pixel_mm / 10, person.context_mm / 10), 0.11)


@pytest.mark.parametrize(
    ("grey", "across", "window"),
    [
        (100, (360, 260), (-125, 275)),
        (-820, (360, 260), (-920, 275)),
        (700, (360, 260), (-125, 800)),
        (30, (150, 190), (-40, 160)),
    ],
    ids=["liver", "lung", "bone", "brain"],
)
def test_the_window_follows_the_labels(grey, across, window):
    pair = body({"part": (0, 0, 40, grey)}, across=across, modality="CT")
    assert plan_of(pair).recipe.preparation.window == window


@pytest.mark.parametrize(
    ("degrees", "step", "lopsided", "plane"),
    [
        ((0, 0, 0), 8, False, "axial"),
        ((90, 0, 0), 8, False, "coronal"),
        ((0, 90, 0), 8, False, "sagittal"),
        ((40, 40, 0), 8, False, "acquired"),
        ((0, 0, 0), 8, True, "acquired"),
        ((90, 0, 0), 2, False, "axial"),
    ],
)
def test_thick_slices_are_used_as_acquired(degrees, step, lopsided, plane):
    pair = body({"organ": (0, 0, 50, 500)}, step=step, lopsided=lopsided, slices=12)
    recipe = plan_of(tuple(turned(volume, degrees) for volume in pair)).recipe
    assert recipe.preparation.plane == plane
    assert any(step["transform"] == "flip" for step in recipe.augmentation) == (plane == "acquired")


def test_a_lesion_label_is_not_taught_to_be_ignored():
    steps = plan_of(body(ORGAN | {"tumour": (-60, 0, 20, 40)})).recipe.augmentation
    assert "lesions" not in [step["transform"] for step in steps]
    assert "lesions" in [step["transform"] for step in plan_of(body(ORGAN)).recipe.augmentation]


def test_a_users_setting_wins_and_the_rest_follows_it():
    plan = plan_of(body(ORGAN), preparation={"pixel_mm": 1.0})
    assert plan.recipe.preparation.pixel_mm == 1 and plan.recipe.sampling == "patches"
    assert "preparation.pixel_mm = 1.0  # you set it" in plan.choices()


def test_the_paper_presets_are_not_planned():
    plan = plan_of(body(WITH_A_GLAND), preset="paper")
    assert plan.reasons == {} and plan.recipe.preparation.size == (256, 256) and plan.recipe.sampling == "slices"


def test_a_small_label_is_drawn_about_as_often_as_a_large_one():
    pair = body(WITH_A_GLAND)
    plan = plan_of(pair, preparation={"size": [32, 32], "pixel_mm": 2})
    wanted = chromaseg.core.labels.parse(plan.labels)
    stored = data.load(chromaseg.find([pair]).cases, wanted, [], plan.split, plan.recipe)
    masks = losses.middle(Sampler(stored.train, plan.recipe, 200, 2, 2).batch(0, torch.manual_seed(0)).masks)
    stored.close()
    liver, gland = ((masks == number).flatten(1).any(1).float().mean() for number in (1, 2))
    assert 0.3 < gland < liver < 0.65

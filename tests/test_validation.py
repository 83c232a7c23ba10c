"""What a run says of itself when it ends."""

import json

import pytest

import chromaseg
from chromaseg.core.labels import parse
from chromaseg.model.cleanup import Rule
from chromaseg.training import summary, validation
from chromaseg.training.validation import Validator


@pytest.fixture(scope="module")
def held_out(run, ct):
    (patient,) = json.loads((run / "split.json").read_text())["validation"]
    return next(case for case in chromaseg.find(ct).cases if case.patient == patient)


def test_the_scores_are_those_of_evaluate_and_stand_in_the_card(run, model, held_out):
    scan = held_out.scan()
    expected = chromaseg.score(model.predict(scan), held_out.truth(scan))
    card = (run / "README.md").read_text()
    for row in json.loads((run / "validation/scores.json").read_text()):
        score = expected[row["label"]]
        assert (row["dice"], row["hd95_mm"]) == pytest.approx((score.dice, score.hd95_mm), abs=1e-4)
        assert f"{row['dice']:.3f}" in card and row["simulated_dice"]["inverted"] < row["dice"]
    assert (run / "validation" / f"{held_out.name}.png").exists()
    assert "3 scans, of 2 training and 1 validation patients" in card and "phantom" not in card


def test_clean_up_that_lowers_dice_is_dropped(model, held_out):
    helpful, harmful = Rule(pieces=1, area_mm2=0, smooth=False), Rule(pieces=1, area_mm2=1e6)
    validator = Validator([held_out], parse(model.labels), False, {held_out.name: set()})
    assert validator.rules_that_help(model.changed(cleanup={"liver": helpful, "spleen": harmful})) == {"liver": helpful}


@pytest.mark.parametrize(("lost", "is_kept"), [(0.005, True), (0.02, False)])
def test_fitting_is_dropped_only_if_it_loses_a_whole_point(model, held_out, monkeypatch, lost, is_kept):
    tried = []
    monkeypatch.setattr(validation, "clean", lambda own, rule, *_: tried.append(rule) or own)
    monkeypatch.setattr(validation, "dice", lambda *_: 0.9 - lost * bool(tried and tried.pop().solid))
    fitted = model.changed(cleanup={"liver": Rule(pieces=1, area_mm2=0, solid=True)})
    rules = Validator([held_out], parse(model.labels), False, {held_out.name: set()}).rules_that_help(fitted)
    assert rules["liver"].solid == is_kept


def test_a_label_that_is_never_found_is_said_plainly(model, held_out):
    blind = model.changed(cleanup={"spleen": Rule(pieces=1, area_mm2=1e6)})
    scores = Validator([held_out], parse(model.labels), False, {held_out.name: set()}).validate(blind).scores
    said = [line for line in summary.closing_lines(blind.config, scores, []) if "never found" in line]
    assert len(said) == 1 and said[0].startswith("spleen") and "--steps" in said[0]

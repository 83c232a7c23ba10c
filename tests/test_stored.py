"""What users saved with earlier releases. The files in `stored` are synthetic, and are never made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import chromaseg


@pytest.fixture
def v1(tmp_path, monkeypatch):
    monkeypatch.setenv("CHROMASEG_PRECISION", "float32")
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored/v1", tmp_path / "v1"))
    return next(Path("study/runs").iterdir())


def test_a_model_gives_the_mask_that_it_gave(v1):
    saved, found = (
        chromaseg.read("masks/p0.nii.gz"),
        chromaseg.Segmenter.load(v1, "cpu").predict("data/images/p0.nii.gz"),
    )
    assert saved.labels == found.labels == {"liver": (1,)} and saved.array.sum() > 100
    assert np.count_nonzero(saved.array != found.array) <= 1


def test_a_model_can_be_trained_further(v1):
    assert chromaseg.train("data", init=v1, steps=1).labels == ["liver"]


def test_a_cohort_is_not_predicted_again(v1, monkeypatch):
    monkeypatch.delattr(chromaseg.Segmenter, "assess")
    (result,) = chromaseg.predict("data/images/p0.nii.gz", "masks", v1)
    assert result.volumes_ml["liver"] > 300


def test_an_unfinished_run_resumes(v1, cli):
    Path("c.toml").write_text("steps = 4\nepoch_steps = 2\nnetwork.width = 2\npreparation.size = [32, 32]\n")
    options = "--label", "liver", "--preset", "paper-small", "--strategy", "cmap", "--config", "c.toml"
    outcome = cli("train", "data", "-o", "unfinished", *options)
    assert outcome.code == 0 and "resuming at step 2" in outcome.err


def test_a_study_reports_without_training_again(v1, cli):
    outcome = cli("study", "study.toml", "-o", "study")
    assert outcome.code == 0 and "0 of 1 runs" in outcome.err and Path("study/report.html").exists()


def test_runs_and_studies_go_on_with_the_presets_that_they_began_with(v1, cli):
    outcome = cli("train", "data", "-o", "quick-unfinished", "--label", "liver", "--config", "quick.toml")
    assert outcome.code == 0 and "resuming at step 2" in outcome.err
    recipe = chromaseg.Segmenter.load("quick-unfinished").config.training["recipe"]
    assert (recipe["strategy"], recipe["bend_mm"], recipe["margin"]) == ("tissue", 0, 0)
    for _ in range(2):  # The first rewrites study.json.
        assert "0 of 1 runs" in cli("study", "quick-study.toml", "-o", "quick-study").err
    assert chromaseg.train("data", "new", config="quick.toml").config.training["recipe"]["bend_mm"] > 0

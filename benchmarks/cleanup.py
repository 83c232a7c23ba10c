"""What each part of the clean-up adds to the mean Dice over labels: python -m benchmarks.cleanup RUN TARGET_DATASET"""

import sys
from collections import defaultdict
from statistics import fmean

import chromaseg

LESS = {
    "as trained": {},
    "without a second look": {"second_look": False},
    "without that, or fitting borders": {"second_look": False, "solid": False},
}

model = chromaseg.Segmenter.load(sys.argv[1])
models = {
    title: model.changed(cleanup={name: rule.model_copy(update=change) for name, rule in model.config.cleanup.items()})
    for title, change in LESS.items()
} | {"without clean-up": model.changed(cleanup={})}
found = defaultdict(list)
for case in chromaseg.find(sys.argv[2]).cases:
    scan = case.scan()
    truth, slices = case.truth(scan), model.prepared(scan)
    for title, each in models.items():
        scores = chromaseg.score(each.assess_slices(slices).mask, truth, model.labels)
        found[title, " ".join(case.series)] += [score.dice for score in scores.values() if score.dice is not None]
for (title, series), values in found.items():
    print(f"{title}, {series or 'all'}: {100 * fmean(values):.1f}")

"""What each part of the clean-up adds to the liver's Dice: python -m benchmarks.cleanup RUN TARGET_DATASET"""

import sys
from collections import defaultdict
from statistics import fmean

import chromaseg
from chromaseg.metrics.scores import dice
from chromaseg.prepare import prepare

model = chromaseg.Segmenter.load(sys.argv[1])
models = {
    title: model.changed(cleanup={name: rule.model_copy(update=change) for name, rule in model.config.cleanup.items()})
    for title, change in {"without the margin": {"margin": 0}, "without fitting": {"solid": False}}.items()
} | {"without clean-up": model.changed(cleanup={})}
found = defaultdict(list)
for case in chromaseg.find(sys.argv[2]).cases:
    scan = case.scan()
    truth, slices = case.truth(scan), prepare(scan, model.config.preparation)
    for name, each in models.items():
        mask = each.assess_slices(slices).mask
        found[name, case.series[0]].append(dice(*(m.array == m.labels["liver"][0] for m in (mask, truth))))
for (name, series), values in found.items():
    print(f"{name}, {series}: {100 * fmean(values):.1f}")

"""What `adapt` gains on patients that it did not see: python -m benchmarks.adaptation RUN TARGET_DATASET

Every other patient is adapted on, without labels. The rest are scored, before and after.
"""

import sys
from statistics import fmean

import chromaseg
from chromaseg.datasets import Dataset

model, cases = chromaseg.Segmenter.load(sys.argv[1]), chromaseg.find(sys.argv[2]).cases
unlabelled = list(dict.fromkeys(case.patient for case in cases))[::2]
adapted = chromaseg.adapt(model, Dataset("", [case for case in cases if case.patient in unlabelled]))
dice = {name: [] for name in model.labels}
for case in (case for case in cases if case.patient not in unlabelled):
    scan = case.scan()
    truth = case.truth(scan)
    before, after = (chromaseg.score(each.predict(scan), truth) for each in (model, adapted))
    for name in before:
        dice[name].append((before[name].dice, after[name].dice))
for name, pairs in dice.items():
    before, after = (100 * fmean(column) for column in zip(*pairs, strict=True))
    print(
        f"{name}, {len(pairs)} scans: {before:.1f} to {after:.1f}, {(after - before) / (100 - before):.0%} of the error"
    )

"""What `adapt` gains on patients that it did not see: python -m benchmarks.adaptation RUN TARGET_DATASET

Every other patient is adapted on, without labels, and the rest are scored. For scale, so is `train --init` with the
true labels of those same patients.
"""

import sys
from collections import defaultdict
from statistics import fmean

import chromaseg
from chromaseg.datasets import Dataset

model, cases = chromaseg.Segmenter.load(sys.argv[1]), chromaseg.find(sys.argv[2]).cases
patients = list(dict.fromkeys(case.patient for case in cases))[::2]
given = Dataset("", [case for case in cases if case.patient in patients])
models = {
    "before": model,
    "adapted": chromaseg.adapt(model, given),
    "fine-tuned on true labels": chromaseg.train(given, init=model, config={"validation": 0}),
}
dice = defaultdict(lambda: defaultdict(list))
for case in (case for case in cases if case.patient not in patients):
    scan = case.scan()
    truth = case.truth(scan)
    for title, each in models.items():
        for name, score in chromaseg.score(each.predict(scan), truth).items():
            dice[title][name].append(100 * score.dice)
for title, found in dice.items():
    means = {name: fmean(values) for name, values in found.items()}
    print(
        f"{title}: {', '.join(f'{name} {mean:.1f}' for name, mean in means.items())}; mean {fmean(means.values()):.2f}"
    )

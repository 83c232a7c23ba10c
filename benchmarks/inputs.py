"""The real scans that every contender is given."""

import chromaseg

CT = "chaos/Train_Sets/CT/0"


def ct(data):
    (case,) = chromaseg.find(data / CT).cases
    scan = case.scan()
    return scan, case.truth(scan)


def slices(data, count=64):
    """Images and masks of the CHAOS CT at 256x256, each (N, 1, H, W)."""
    from chromaseg.prepare import Preparation, prepare

    scan, truth = ct(data)
    prepared = prepare(scan, Preparation())
    return prepared.images[:count, None].float(), (prepared.sample(truth.array)[:count, None] > 0).byte()

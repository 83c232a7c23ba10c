"""Statistics with the patient as the unit."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats


def per_patient(rows: Iterable[Mapping[str, Any]], metric: str) -> dict[str, float]:
    """Series, seeds and folds of one patient are not independent, so they are averaged first."""
    found = defaultdict(list)
    for row in rows:
        if row[metric] is not None:
            found[row["patient"]].append(row[metric])
    return {patient: float(np.mean(values)) for patient, values in found.items()}


def interval(values: Sequence[float], least: float = -np.inf, most: float = np.inf) -> tuple[float | None, ...]:
    """The mean and its 95% t interval, cut to what the metric can be."""
    if len(values) < 2:
        return (values[0] if values else None), None, None
    mean, half = float(np.mean(values)), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return mean, max(mean - half, least), min(mean + half, most)


def paired_p(differences: Sequence[float]) -> float | None:
    """Two-sided Wilcoxon signed-rank test."""
    if len(differences) < 2:
        return None
    return float(stats.wilcoxon(differences).pvalue) if any(differences) else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted[np.argsort(order)].tolist()

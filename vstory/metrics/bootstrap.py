"""How far a score might move on other stories like these."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from vstory.metrics.overlap import Statistic

RESAMPLES = 1000


@dataclass(frozen=True)
class Score:
    """Times 100, with the ends of its 95% interval where it has one."""

    value: float
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        return f"{self.value:.1f}" + ("" if self.low is None else f" ({self.low:.1f}-{self.high:.1f})")


def with_interval(statistic: Statistic, groups: Sequence[Hashable]) -> Score:
    """Whole groups of rows are drawn, because the sentences of a story or a book are not independent."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    if len(numbers) < 2:
        return Score(100 * statistic.value)
    sums = np.zeros((len(numbers), statistic.rows.shape[1]))
    np.add.at(sums, [numbers[group] for group in groups], statistic.rows)
    draws = np.random.default_rng(0).multinomial(len(sums), np.full(len(sums), 1 / len(sums)), RESAMPLES)
    low, high = np.percentile(100 * statistic.score(draws @ sums), [2.5, 97.5]).tolist()
    return Score(100 * statistic.value, low, high)

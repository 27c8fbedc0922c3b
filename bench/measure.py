"""Times contenders against each other, and sums up their samples."""

import math
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from .callers import Site

Contenders = Mapping[str, Callable[[], object]]
"""By name, functions that each do the same job once, and raise if it fails."""

SetUp = Callable[[Site], AbstractContextManager[Contenders]]
"""Prepares the contenders, and afterwards ends whatever it started for them."""

WARM_UP_SHARE = 0.05


@dataclass(frozen=True)
class Timing:
    """One contender's wall time, in seconds."""

    median: float
    p99: float

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Timing":
        """Sum up samples. The percentile is by nearest rank, so it is a time that was seen."""
        rank = math.ceil(len(samples) * 99 / 100)
        return cls(median=statistics.median(samples), p99=sorted(samples)[rank - 1])


def measure(set_up: SetUp, rounds: int, pause: float, site: Site) -> dict[str, Timing]:
    """Time every contender once a round, after some rounds of warm-up. Pauses are not timed."""
    warm_up = math.ceil(rounds * WARM_UP_SHARE)
    with set_up(site) as contenders:
        samples = _sample(contenders, warm_up + rounds, pause)
    return {name: Timing.of(times[warm_up:]) for name, times in samples.items()}


def _sample(contenders: Contenders, rounds: int, pause: float) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    order = list(contenders)
    # The kernel frees namespaces after their process has gone, at the cost of whoever runs next.
    shuffle = random.Random(0).shuffle
    for _ in range(rounds):
        shuffle(order)
        for name in order:
            if pause:
                time.sleep(pause)
            start = time.perf_counter()
            contenders[name]()
            samples[name].append(time.perf_counter() - start)
    return samples

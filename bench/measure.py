"""Times contenders against each other, and sums up their samples."""

import math
import random
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial

from .callers import Site, as_caller
from .process import Clocked

WARM_UP_SHARE = 0.05


@dataclass(frozen=True)
class Slow:
    """A contender that takes part in only one round of `every`."""

    run: Callable[[], object]
    every: int


@dataclass(frozen=True)
class Absent:
    """A contender that cannot run here."""

    reason: str


Contenders = Mapping[str, Callable[[], object] | Slow | Absent]
"""By name, functions that each do the same job once, and raise if it fails.

One that returns a `Clocked` has timed itself.
"""

SetUp = Callable[[Site], AbstractContextManager[Contenders]]
"""Prepares the contenders, and afterwards ends whatever it started for them."""


@dataclass(frozen=True)
class Results:
    """What one scenario gave for one caller."""

    #: By contender and then by quantity, such as "median". Times are in seconds.
    figures: Mapping[str, Mapping[str, float]]
    #: By contender, why it has no figures.
    absent: Mapping[str, str] = field(default_factory=dict)
    #: By contender, its times in the order of the rounds.
    samples: Mapping[str, Sequence[float]] = field(default_factory=dict)

    def ratio(self, name: str, baseline: str) -> float:
        """Divide one median by another."""
        return self.figures[name]["median"] / self.figures[baseline]["median"]

    def paired_ratio(self, name: str, baseline: str) -> float:
        """Take the median of each round's ratio, which a drift in the machine's speed spares."""
        pairs = zip(self.samples[name], self.samples[baseline], strict=True)
        return statistics.median(ours / theirs for ours, theirs in pairs)

    def added(self, name: str, baseline: str) -> float:
        """Subtract one median from another."""
        return self.figures[name]["median"] - self.figures[baseline]["median"]


Run = Mapping[str, Mapping[str, Results]]
"""A run of the benchmark, by scenario and then by caller."""


def summarise(samples: Sequence[float]) -> dict[str, float]:
    """Sum up samples. The percentile is by nearest rank, so it is a time that was seen."""
    rank = math.ceil(len(samples) * 99 / 100)
    p99 = sorted(samples)[rank - 1]
    return {"median": statistics.median(samples), "p99": p99, "runs": len(samples)}


def timed(set_up: SetUp, pause: float = 0) -> Callable[[Site, int], Results]:
    """Make a scenario's measurement, which runs as the site's caller for a number of rounds."""
    return lambda site, rounds: as_caller(site, partial(_measure, set_up, site, rounds, pause))


def _measure(set_up: SetUp, site: Site, rounds: int, pause: float) -> Results:
    with set_up(site) as contenders:
        interleave(contenders, math.ceil(rounds * WARM_UP_SHARE), pause)
        return interleave(contenders, rounds, pause)


def interleave(contenders: Contenders, rounds: int, pause: float = 0) -> Results:
    """Time the contenders in turn, each after an untimed pause of that many seconds."""
    absent = {name: each.reason for name, each in contenders.items() if isinstance(each, Absent)}
    present = {
        name: each if isinstance(each, Slow) else Slow(each, every=1)
        for name, each in contenders.items()
        if not isinstance(each, Absent)
    }
    samples: dict[str, list[float]] = {name: [] for name in present}
    for number, name in turns(present, rounds):
        contender = present[name]
        if number % contender.every:
            continue
        if pause:
            time.sleep(pause)
        start = time.monotonic()
        done = contender.run()
        end = time.monotonic()
        samples[name].append(done.end - done.start if isinstance(done, Clocked) else end - start)
    return Results({name: summarise(times) for name, times in samples.items()}, absent, samples)


def turns(names: Iterable[str], rounds: int) -> Iterator[tuple[int, str]]:
    """Yield each round's number with every name, in an order that changes from round to round.

    The kernel frees namespaces after their process has gone, at the cost of whoever runs next.
    """
    order = list(names)
    shuffle = random.Random(0).shuffle
    for number in range(rounds):
        shuffle(order)
        yield from ((number, name) for name in order)

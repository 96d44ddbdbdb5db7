"""Timing, and the rows of the benchmark table. Each benchmark module has `rows()`, which yields them."""

import time
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Row:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""

    def __str__(self):
        target = ""
        if self.at_most is not None:
            target = f"<= {self.at_most:g} {'met' if self.value <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            target = f">= {self.at_least:g} {'met' if self.value >= self.at_least else 'MISSED'}"
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"| {self.name} | {value} {self.unit} | {target} | {self.note} |"


def times_ms(function, items, warm_up=3):
    """How long `function` takes on each item."""
    for item in items[:warm_up]:
        function(item)
    times = []
    for item in items:
        start = time.perf_counter()
        function(item)
        times.append(1e3 * (time.perf_counter() - start))
    return np.array(times)


def timed(function):
    """(result, seconds)"""
    start = time.perf_counter()
    return function(), time.perf_counter() - start

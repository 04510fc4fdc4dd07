"""The geometry of a report's line charts, in SVG units."""

import math
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from rolecall.archive.report import Group, Metric, Totals

WIDTH, HEIGHT = 340, 170
LEFT, RIGHT, TOP, BOTTOM = 44, 326, 10, 146
_DATE_TICK_COUNT = 3


class Point(NamedTuple):
    x: float
    y: float
    label: str


class Chart(NamedTuple):
    title: str
    series: list[list[Point]]
    """In the order of the groups. A group without values has no points."""
    value_ticks: list[Point]
    date_ticks: list[Point]


def build_chart(metric: Metric, periods: Mapping[Group, Mapping[date, Totals]]) -> Chart | None:
    """Plot `metric` for each group over linear time. None if it has no value."""
    values = {
        group: {day: value for day, totals in days.items() if (value := metric.compute(totals)) is not None}
        for group, days in periods.items()
    }
    if not any(values.values()):
        return None
    maximum = 1.0 if metric.is_fraction else _round_up(max(max(days.values(), default=0) for days in values.values()))
    all_days = sorted({day for days in periods.values() for day in days})
    first_day, span_days = all_days[0], (all_days[-1] - all_days[0]).days

    def create_point(day: date, value: float, label: str) -> Point:
        x = LEFT + (RIGHT - LEFT) * ((day - first_day).days / span_days if span_days else 0.5)
        return Point(round(x, 1), round(BOTTOM - (BOTTOM - TOP) * value / maximum, 1), label)

    series = [
        [create_point(day, value, f"{group.label}, {day}: {metric.format_value(value)}") for day, value in days.items()]
        for group, days in values.items()
    ]
    value_ticks = [
        create_point(first_day, value, f"{value:.0%}" if metric.is_fraction else f"{value:,g}")
        for value in (0, maximum / 2, maximum)
    ]
    tick_days = {
        date.fromordinal(first_day.toordinal() + span_days * index // (_DATE_TICK_COUNT - 1))
        for index in range(_DATE_TICK_COUNT)
    }
    return Chart(metric.title, series, value_ticks, [create_point(day, 0, str(day)) for day in sorted(tick_days)])


def _round_up(value: float) -> float:
    """Return the least axis limit of at least `value` whose half is also a round number."""
    power: float = 10 ** math.floor(math.log10(max(value, 1)))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= value)

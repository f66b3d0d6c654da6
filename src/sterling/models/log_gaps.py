"""Gaps in a log's steps: the places where a regular schedule skips a turn.

The tests and their limits are ours.
"""

import numpy as np

from sterling.arrays import Array, Flags, Floats

_HOURS_PER_DAY = 24
_HOURS_PER_WEEK = 168
_WEEKEND = [5, 6]
_A_MONDAY = np.datetime64("2001-01-01")

_SLACK = 0.2
"""A stride may miss a multiple of the period by this share of it, as months and clocks do."""

_MIN_SHARE_ON_SCHEDULE = 0.9
"""Times are regular if this share of their strides are multiples of the period."""

_NUMBERED_DATES = {"%Y%m": range(1900_01, 2100_01), "%Y%m%d": range(1900_01_01, 2100_01_01)}


def count_gaps(times: Array, goes_on: Flags) -> int:
    """How often an episode skips a step. `goes_on` marks each row that the next one follows.

    Whole numbers count steps. Dates and other numbers have gaps only if they are evenly spaced,
    which the dates of a patient's visits need not be.
    """
    if not goes_on.any():
        return 0
    if times.dtype.kind in "iu":
        times = _dates_if_written_as_numbers(times)
    if times.dtype.kind in "iu":
        strides = np.diff(times)[goes_on]
        return int(np.count_nonzero(strides > strides.min()))
    if times.dtype.kind == "M":
        times = _working_hours(times, goes_on)
    elif times.dtype.kind == "m":
        times = times / np.timedelta64(1, "h")
    return _skips(np.diff(times)[goes_on])


def _dates_if_written_as_numbers(numbers: Array) -> Array:
    """Months such as 202512 and days such as 20251231, as dates. Other numbers stay as they are."""
    import pandas as pd

    for form, plausible in _NUMBERED_DATES.items():
        if int(numbers.min()) in plausible and int(numbers.max()) in plausible:
            distinct, positions = np.unique(numbers, return_inverse=True)
            dates = pd.to_datetime(distinct.astype(str), format=form, errors="coerce")
            if not dates.hasnans:
                return np.asarray(dates)[positions]
    return numbers


def _working_hours(dates: Array, goes_on: Flags) -> Floats:
    """The dates on a clock that stops on the weekdays, and in the hours, that never have a row."""
    hours: Floats = (dates - _A_MONDAY) / np.timedelta64(1, "h")
    usual_stride = _usual(np.diff(hours)[goes_on])
    span = np.ptp(hours)
    if usual_stride < (1 - _SLACK) * _HOURS_PER_WEEK:
        # Only a log of two weeks can tell a weekday that is always off from one that is missing.
        may_be_off = np.isin(np.arange(7), _WEEKEND) | (span >= 2 * _HOURS_PER_WEEK)
        hours = _without_empty_slots(hours, _HOURS_PER_DAY, may_be_off)
    if usual_stride <= 1 + _SLACK and span >= _HOURS_PER_DAY:
        hours = _without_empty_slots(hours, 1, np.ones(_HOURS_PER_DAY, bool))
    return hours


def _without_empty_slots(hours: Floats, length: int, may_be_off: Flags) -> Floats:
    """Take out the slots of a cycle that may be off and have no rows. Each lasts `length` hours."""
    cycle, slot = np.divmod((hours // length).astype(np.int64), len(may_be_off))
    is_off = may_be_off & (np.bincount(slot, minlength=len(may_be_off)) == 0)
    slots_off = cycle * is_off.sum() + is_off.cumsum()[slot]
    return np.asarray(hours - length * slots_off)


def _usual(strides: Floats) -> float:
    """The median, which is itself one of the strides."""
    return float(np.quantile(strides, 0.5, method="lower"))


def _skips(strides: Floats) -> int:
    """How many strides are several periods long, if at least half are one period long."""
    usual = _usual(strides)
    if not 0 < usual < np.inf:
        return 0
    is_single = np.abs(strides / usual - 1) <= _SLACK
    if 2 * is_single.sum() < len(strides):
        return 0
    periods = strides / strides[is_single].mean()
    whole = np.rint(periods)
    is_on_schedule = (whole >= 1) & (np.abs(periods - whole) <= _SLACK)
    if is_on_schedule.mean() < _MIN_SHARE_ON_SCHEDULE:
        return 0
    return int(np.count_nonzero(whole > 1))

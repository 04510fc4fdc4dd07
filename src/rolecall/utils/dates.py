"""The date and time in a recording's name."""

import re
from contextlib import suppress
from datetime import datetime

_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTHS = {name: number for number, name in enumerate(_MONTH_NAMES, 1)}
_YEAR = r"(?P<year>19[7-9]\d|20\d\d)"
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t?(?:em|o)?ber|t)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_TIME = (
    r"(?:(?:[-_ t,]{0,3}|[-_ ]at[-_ ])(?P<hour>[01]\d|2[0-3]|\d(?=[.:h]))[-_.:h]?(?P<minute>[0-5]\d)"
    r"(?:[-_.:m]?(?P<second>[0-5]\d)(?:\d{3})?)?(?!\d)(?:[-_\s]?(?P<period>[ap])m(?![a-z]))?)?"
)
_DATES = tuple(
    re.compile(rf"(?<!\d){pattern}{_TIME}(?!\d)")
    for pattern in (
        rf"{_YEAR}(?P<separator>[-_. ])(?P<month>\d\d?)(?P=separator)(?P<day>\d\d?)",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_DAY}[-_. ]*{_MONTH_NAME}[-_., ]*{_YEAR}",
        rf"(?<![a-z]){_MONTH_NAME}[-_. ]*{_DAY}[-_., ]+{_YEAR}",
        rf"(?P<first_field>\d\d?)(?P<separator>[-_.])(?P<second_field>\d\d?)(?P=separator){_YEAR}",
    )
)
_UNIX_TIME = re.compile(r"(?<![\da-z+])(1[2-9]\d{8})(?:\.\d+|\d{3})(?![\da-z])")
"""Milliseconds, or an Asterisk call id. Ten digits alone are more often a telephone or ticket number."""
_HEXADECIMAL_ID = re.compile(r"(?<![\da-z])(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?=\d*[a-f])[\da-f]{16,})")


def parse_name_date(name: str) -> datetime | None:
    """Return the naive local time in `name`, such as "call_2026-03-14_09-30" or "20260314093000". Midnight if untimed.

    None if there is no date, or if day and month could be either way round, as in "03-04-2026".
    """
    name = _HEXADECIMAL_ID.sub(" ", name.lower())
    for pattern in _DATES:
        for match in pattern.finditer(name):
            with suppress(ValueError):
                return _create_datetime(match.groupdict(""))
    if (unix_time := _UNIX_TIME.search(name)) and int(unix_time[1]) <= datetime.now().timestamp():
        return datetime.fromtimestamp(int(unix_time[1]))
    return None


def _create_datetime(fields: dict[str, str]) -> datetime:
    """Raises ValueError for an impossible or ambiguous date."""
    if "first_field" in fields:
        month, day = sorted((int(fields["first_field"]), int(fields["second_field"])))
        if month != day <= 12:
            raise ValueError("the order of day and month is ambiguous")
    else:
        month, day = _MONTHS.get(fields["month"]) or int(fields["month"]), int(fields["day"])
    hour, minute, second = (int(fields[name] or 0) for name in ("hour", "minute", "second"))
    if fields["period"]:
        hour = hour % 12 + 12 * (fields["period"] == "p")
    return datetime(int(fields["year"]), month, day, hour, minute, second)

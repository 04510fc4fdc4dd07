"""The base class of error counts."""

from dataclasses import astuple, dataclass
from operator import add
from typing import Self


@dataclass(frozen=True, slots=True)
class AdditiveCounts:
    """Counts that add field by field. Sum them over recordings; never average their rates."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(add, astuple(self), astuple(other), strict=True))

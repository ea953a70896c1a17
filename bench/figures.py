"""A measured value, and the bound that it is held to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None
    aim: float | None = None

    @property
    def bound(self) -> float | None:
        return self.at_most if self.at_least is None else self.at_least

    def reaches(self, bound: float) -> bool:
        return self.value <= bound if self.at_least is None else self.value >= bound

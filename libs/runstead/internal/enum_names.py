"""An enum value has the same lower-case name in SQL, JSON and the terminal: `RUN_STATUS_QUEUED` is `queued`."""

from typing import Any

from google.protobuf.descriptor import EnumDescriptor


class EnumNames:
    """The short names of one protobuf enum's values. Its zero value has none."""

    def __init__(self, enum: EnumDescriptor) -> None:
        prefix = enum.values_by_number[0].name.removesuffix("UNSPECIFIED")
        self._names = {value.number: value.name.removeprefix(prefix).lower() for value in enum.values if value.number}
        self._numbers = {name: number for number, name in self._names.items()}

    @property
    def all(self) -> list[str]:
        return list(self._numbers)

    def name(self, number: int) -> str | None:
        return self._names.get(number)

    def number(self, name: str | None) -> Any:
        return self._numbers.get(name or "")

"""An enum value is the same lower-case word in SQL, JSON and the terminal: `RUN_STATUS_QUEUED` is `queued`."""

from typing import Any

from google.protobuf.descriptor import EnumDescriptor


class Words:
    """The words of one protobuf enum. Its zero value has none."""

    def __init__(self, enum: EnumDescriptor) -> None:
        prefix = enum.values_by_number[0].name.removesuffix("UNSPECIFIED")
        self._words = {value.number: value.name.removeprefix(prefix).lower() for value in enum.values if value.number}
        self._numbers = {word: number for number, word in self._words.items()}

    @property
    def all(self) -> list[str]:
        return list(self._numbers)

    def word(self, number: int) -> str | None:
        return self._words.get(number)

    def number(self, word: str | None) -> Any:
        return self._numbers.get(word or "")

"""What every section of a project file has in common: no unknown keys, and the same kinds of value."""

import difflib
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, model_validator
from pydantic_core import PydanticCustomError

from runstead.internal.limits import MAX_NAME_CHARS, scrub


def nearest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    spellings = {one.lower(): one for one in known}
    closest = difflib.get_close_matches(name[:MAX_NAME_CHARS].lower(), spellings, n=1, cutoff=0)
    return f"the nearest is {spellings[closest[0]]!r}" if closest else "there are none"


class Section(BaseModel):
    """A key with no value counts as left out."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _has_only_known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                context = {"key": key, "hint": nearest(key, cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key; {hint}", context)
        return {key: value for key, value in given.items() if value is not None}


def check_name(name: str) -> str:
    if not 0 < len(name) <= MAX_NAME_CHARS:
        raise ValueError(f"a name has 1 to {MAX_NAME_CHARS} characters")
    if "/" in name or not name.isprintable() or name != name.strip():
        raise ValueError(f"{name!r} is not a name, which has no slash, control character or space at either end")
    return name


def _check_storable(text: str) -> str:
    if scrub(text) != text:
        raise ValueError("contains NUL or a lone surrogate")
    return text


Name = Annotated[str, AfterValidator(check_name)]
Text = Annotated[str, AfterValidator(_check_storable)]
# Order and repetition mean nothing, so they change no digest.
Names = Annotated[tuple[Name, ...], Field(max_length=1000), AfterValidator(lambda names: tuple(sorted(set(names))))]
# Relative to the project file, and perhaps written on Windows.
Location = Annotated[Text, Field(min_length=1, max_length=1024), AfterValidator(lambda path: path.replace("\\", "/"))]
Count = Annotated[int, Field(ge=1, lt=2**31)]
Seconds = Annotated[float, Field(gt=0, le=10 * 366 * 86_400)]
Dollars = Annotated[
    Decimal,
    Field(ge=0, lt=10**12, decimal_places=12),
    PlainSerializer(lambda amount: f"{abs(amount).normalize():f}", when_used="json"),
]
Lowercase = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)

"""Hides e-mail addresses, card numbers and phone numbers in text. It goes by their shape, so it is best effort."""

import re
from typing import Any

# ASCII boundaries: Chinese puts no space before a number. Every repeat is bounded, so no text makes these slow.
_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+'-]{1,64}@(?:[\w-]{1,63}\.){1,8}[a-z]{2,24}", re.ASCII | re.IGNORECASE)
_CARD = re.compile(r"(?<![\w-])(?:\d{13,19}|\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))(?!\w)", re.ASCII)
_PHONE = re.compile(
    r"""(?<![\w+-])(?:
        \+\d(?:[ .()-]{0,2}\d){7,14}                                # international
      | (?:1[ .-])?(?:\(\d{3}\)[ ]?|\d{3}[ .-])\d{3}[ .-]\d{4}      # North America
      | 1[3-9]\d[ -]?\d{4}[ -]?\d{4}                                # Chinese mobile
      | 0\d{1,4}(?:[ ./-]?\d{2}){3,4}\d?                        # national, with a leading zero
    )(?!\w)""",
    re.ASCII | re.VERBOSE,
)


def mask(value: Any) -> Any:
    """In a text, or anywhere in a JSON value."""
    match value:
        case str():
            text = _EMAIL.sub("[EMAIL]", value) if "@" in value else value
            text = _CARD.sub(lambda found: "[CARD]" if _passes_luhn(found[0]) else found[0], text)
            return _PHONE.sub(lambda found: "[PHONE]" if len(_digits(found[0])) >= 9 else found[0], text)
        case int() if _CARD.fullmatch(str(value)) and _passes_luhn(str(value)):
            return "[CARD]"
        case list():
            return [mask(item) for item in value]
        case dict():
            return {mask(name): mask(item) for name, item in value.items()}
    return value


def _digits(text: str) -> list[int]:
    return [int(character) for character in text if character.isdigit()]


def _passes_luhn(number: str) -> bool:
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(_digits(number)[::-1])) % 10 == 0

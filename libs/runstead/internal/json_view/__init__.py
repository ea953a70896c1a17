"""How the messages of `runstead.v1` look as JSON.

This is not protobuf's own JSON mapping, which quotes 64-bit integers and writes enum values in capitals. Here a
`*_json` field is the value that it holds, an enum is a lower-case word, a number is a number, and what is absent is
null.
"""

from runstead.internal.json_view.fields import Field, Kind, fields_of
from runstead.internal.json_view.reading import read_object, read_text, unknown
from runstead.internal.json_view.writing import to_ascii_line, to_json

__all__ = ["Field", "Kind", "fields_of", "read_object", "read_text", "to_ascii_line", "to_json", "unknown"]

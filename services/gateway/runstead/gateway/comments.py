"""The comments of the public `.proto` files, which ship with the package. The stubs' descriptors leave them out."""

import functools
import re
from importlib import resources

_DECLARATION = re.compile(r"(?:message|enum|service|rpc) (\w+)|.*?(\w+) = \d+\b.*;")


def comment_on(full_name: str) -> str:
    return _comments().get(full_name.removeprefix("runstead.v1."), "")


@functools.cache
def _comments() -> dict[str, str]:
    """Relies on `buf format`'s layout, and on no message being declared inside another."""
    found, outer, above = {}, "", list[str]()
    for file in resources.files("runstead.v1").iterdir():
        for line in file.read_text("utf-8").splitlines() if file.name.endswith(".proto") else ():
            if line.lstrip().startswith("//"):
                above.append(line.lstrip()[3:])
                continue
            if declared := _DECLARATION.match(line.strip()):
                name, nested = declared[1] or declared[2], line.startswith(" ")
                outer = outer if nested else name
                found[f"{outer}.{name}" if nested else name] = "\n".join(above)
            above = []
    return found

from langchain_core.tools import tool


@tool
def spell_numbers(numbers: list[int]) -> str:
    """Say which numbers arrived."""
    return f"got {numbers}"


@tool
def write_at_length(size: int) -> str:
    """Return a text of this many bytes."""
    return "x" * size

"""Embeddings that cost nothing: each word has a random vector, and a text is the sum of its words."""

import functools
import random

DIMS = 384


@functools.cache
def word_vector(word: str) -> list[float]:
    numbers = random.Random(word)
    return [numbers.gauss(0, 1) for _ in range(DIMS)]


async def embed(texts: list[str]) -> list[list[float]]:
    return [[sum(column) for column in zip(*map(word_vector, text.split()), strict=True)] for text in texts]

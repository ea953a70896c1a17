"""The project's `store.index`: which texts of an item are embedded, and by what."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.embeddings import Embeddings
from langgraph.store.base import ensure_embeddings, get_text_at_path

from runstead.internal.limits import invalid
from runstead.internal.project import StoreIndex
from runstead.internal.v1.store_pb2 import Vector
from runstead.worker.models.keys import remove_keys
from runstead.worker.runtime.loops import start_user_loop

_MAX_TEXTS_PER_ITEM = 100


class Embedder:
    """Any thread or loop may call it.

    The project's code runs on a loop of its own. The graph loop would not do: a node may be blocking it with the very
    call of the store that waits for this.
    """

    def __init__(self, index: StoreIndex, source: Any) -> None:
        """`source` is a function, an `Embeddings`, or `provider:model`."""
        if not (isinstance(source, str | Embeddings) or callable(source)):
            raise TypeError(f"expected a function or an Embeddings, but got {type(source).__name__}")
        self._index = index
        self._source = source
        self._loop = start_user_loop("embeddings", threads_per_org=32)

    async def embed_items(self, items: Sequence[tuple[Mapping[str, Any], Sequence[str] | None]]) -> list[list[Vector]]:
        """The vectors of each value, at the paths that come with it or else at the project's, from one call."""
        texts_of = [self._texts(value, paths) for value, paths in items]
        distinct = list(dict.fromkeys(text for texts in texts_of for text in texts))
        found = await self._loop.run(self._embed(distinct, is_query=False)) if distinct else []
        vectors = dict(zip(distinct, found, strict=True))
        return [[vectors[text] for text in texts] for texts in texts_of]

    async def embed_query(self, text: str) -> Vector:
        [vector] = await self._loop.run(self._embed([text], is_query=True))
        return vector

    @functools.cached_property
    def _model(self) -> Embeddings:
        """Made at the first use, so that a provider's missing key fails only what needs it."""
        return ensure_embeddings(self._source)

    def _texts(self, value: Mapping[str, Any], paths: Sequence[str] | None) -> list[str]:
        paths = self._index.fields if paths is None else paths
        texts = list(dict.fromkeys(text for path in paths for text in get_text_at_path(value, path) if text))
        if len(texts) > _MAX_TEXTS_PER_ITEM:
            raise invalid(f"the item has {len(texts)} texts to index; the limit is {_MAX_TEXTS_PER_ITEM}")
        return texts

    async def _embed(self, texts: list[str], *, is_query: bool) -> list[Vector]:
        try:
            model = self._model
            made = [await model.aembed_query(texts[0])] if is_query else await model.aembed_documents(texts)
        except Exception as error:
            remove_keys(error)
            raise
        vectors, dims = [Vector(values=map(float, numbers)) for numbers in made], self._index.dims
        if len(vectors) != len(texts):
            raise ValueError(f"`store.index.embed` gave {len(vectors)} vectors for {len(texts)} texts")
        for vector in vectors:
            if len(vector.values) != dims:
                raise ValueError(f"`store.index.embed` gave {len(vector.values)} numbers, but `dims` is {dims}")
            if not math.isfinite(sum(vector.values)):
                raise ValueError("`store.index.embed` gave a number that is not finite")
        return vectors

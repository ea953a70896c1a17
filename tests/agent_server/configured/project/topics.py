"""Embeddings with one dimension for each topic. A text such as `@1 0 0 0` is that very vector."""

TOPICS = ({"cat", "dog", "pet"}, {"soup", "bread", "food"}, {"train", "plane", "travel"})


async def embed(texts):
    if "outage" in texts:
        raise ConnectionError("the embedding service is down")
    return [vector(text) for text in texts]


def vector(text):
    if text.startswith("@"):
        return [float(number) for number in text[1:].split()]
    return [float(len(topic & set(text.lower().split()))) for topic in TOPICS] + [0.01]

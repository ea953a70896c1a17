"""What a model call costs, in exact decimals: by the project file, else by the prices that ship with genai-prices."""

from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Protocol

from runstead.internal.limits import dump_json
from runstead.internal.project import Model, Price
from runstead.worker.models.usage import Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# The key under which a chat model's metadata holds its name in the project file.
PROJECT_MODEL = "runstead_model"

# The price of a reply that LangChain's own cache gave, without asking the provider.
FROM_CACHE = Decimal(0), dump_json({"source": "cache"})

# The names that `init_chat_model` and LangChain's callbacks have for providers that genai-prices knows by another.
_PROVIDER_IDS = {
    name: provider_id
    for provider_id, names in {
        "aws": "amazon_bedrock anthropic-bedrock anthropic_bedrock bedrock bedrock_converse",
        "azure": "azure_ai azure_openai",
        "google": "google_anthropic_vertex google_genai google_vertexai",
        "x-ai": "xai",
    }.items()
    for name in names.split()
}


class Tariff(Protocol):
    def charge(self, tokens: Tokens) -> tuple[Decimal, str] | None:
        """The cost in dollars, and as JSON the price that it was worked out from. None if their tier has no price."""


class Prices:
    def __init__(self, models: Mapping[str, Model]) -> None:
        self._models = models
        self._stated = {name: _Stated(model.price) for name, model in models.items() if model.price}
        # An own graph makes its own models, so those are known only by provider and name. The first entry counts.
        self._stated_by_spec = {_split(models[name].model): tariff for name, tariff in reversed(self._stated.items())}

    def identify(self, metadata: Mapping[str, Any], serialized: Any = None) -> tuple[str, Tariff | None]:
        """The `provider:name` and the tariff of the model that LangChain describes so to a callback."""
        if (name := metadata.get(PROJECT_MODEL, "")) in self._models:
            model = self._models[name]
            return model.model, self._stated.get(name) or listed(model.model, model.base_url)
        spec = f"{metadata.get('ls_provider') or 'unknown'}:{metadata.get('ls_model_name') or 'unknown'}"
        address = ((serialized or {}).get("kwargs") or {}).get("openai_api_base")
        return spec, self._stated_by_spec.get(_split(spec)) or listed(
            spec, address if isinstance(address, str) else None
        )


def _split(spec: str) -> tuple[str, str]:
    """The provider and the model, as genai-prices names them."""
    provider, _, name = spec.partition(":")
    return _PROVIDER_IDS.get(provider, provider), name.removeprefix("models/")


class _Stated:
    def __init__(self, price: Price) -> None:
        self._price = price
        self._json = dump_json({"source": "project"} | {name: f"{rate:f}" for name, rate in price if rate is not None})

    def charge(self, tokens: Tokens) -> tuple[Decimal, str]:
        price = self._price
        parts = (
            (tokens.prompt - tokens.cache_read - tokens.cache_write, price.input_per_million),
            (tokens.cache_read, price.cached_input_per_million),
            (tokens.cache_write, price.cache_write_per_million),
            (tokens.completion or 0, price.output_per_million),
        )
        millionths = sum(count * (price.input_per_million if rate is None else rate) for count, rate in parts)
        return Decimal(millionths).scaleb(-6), self._json


class _Listed:
    _NAMES = (
        ("input_per_million", "input_mtok"),
        ("output_per_million", "output_mtok"),
        ("cached_input_per_million", "cache_read_mtok"),
        ("cache_write_per_million", "cache_write_mtok"),
        ("cache_write_1h_per_million", "cache_write_1h_mtok"),
    )

    def __init__(self, model: "ModelInfo") -> None:
        self._model = model

    def charge(self, tokens: Tokens) -> tuple[Decimal, str] | None:
        from genai_prices import Usage, __version__

        tier = {"service_tier": tokens.tier} if tokens.tier else {}
        if tier and not any(variant.when == tier for variant in self._model.price_variants or ()):
            return None
        price = self._model.get_prices(datetime.now(UTC), tier)
        usage = Usage(
            input_tokens=tokens.prompt,
            output_tokens=tokens.completion,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
            cache_write_1h_tokens=tokens.cache_write_1h,
        )
        rates = {
            ours: f"{_rate_for(rate, tokens.prompt):f}"
            for ours, theirs in self._NAMES
            if (rate := getattr(price, theirs, None)) is not None
        }
        return price.calc_price(usage)["total_price"], dump_json(
            {"source": f"genai-prices {__version__}"} | tier | rates
        )


def _rate_for(rate: Any, prompt_tokens: int) -> Decimal:
    """Some models cost more for every token once the prompt is long."""
    if isinstance(rate, Decimal):
        return rate
    return Decimal(next((tier.price for tier in reversed(rate.tiers) if prompt_tokens > tier.start), rate.base))


@lru_cache(maxsize=1024)
def listed(spec: str, base_url: str | None = None) -> Tariff | None:
    # Loading the list takes about a second, which a project that states its prices never pays.
    from genai_prices.data_snapshot import get_snapshot

    provider, name = _split(spec)
    # Many providers speak OpenAI's protocol, and only the address tells them apart.
    by_address = [(None, base_url)] if base_url else []
    for provider_id, address in [*by_address, (provider, None)]:
        try:
            return _Listed(get_snapshot().find_provider_model(name, None, provider_id, address)[1])
        except LookupError:
            continue
    return None

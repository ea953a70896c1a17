"""The well-known values of OpenTelemetry's GenAI conventions, where they differ from LangChain's and the trace's."""

_PROVIDERS = {
    "amazon_bedrock": "aws.bedrock",
    "anthropic-bedrock": "aws.bedrock",
    "anthropic_bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "azure_openai": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "bedrock_converse": "aws.bedrock",
    "google_anthropic_vertex": "gcp.vertex_ai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistral": "mistral_ai",
    "mistralai": "mistral_ai",
    "xai": "x_ai",
}


def provider_name(provider: str) -> str:
    return _PROVIDERS.get(provider, provider)


def finish_reason_name(reason: str | None) -> str:
    return "tool_call" if reason == "tool_calls" else reason or "unknown"

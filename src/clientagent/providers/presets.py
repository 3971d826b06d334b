"""The providers that we know by name. A provider's quirk is a field here, never an `if` there."""

from dataclasses import dataclass
from typing import Any

from clientagent import urls


@dataclass(frozen=True, slots=True)
class Preset:
    """A provider's address, wire and quirks."""

    label: str
    # `{NAME}` stands for the environment variable of that name.
    base_url: str = ""
    key_variable: str = ""
    key_page: str = ""
    wire: str = "openai-compatible"
    # Where a provider with a wire of its own also speaks chat.
    chat_url: str = ""
    # Whether a stored profile that names no wire means chat, as it did in ClientAgentJS.
    chat_when_unnamed: bool = True
    # The named models, if they run in this process.
    embedded: tuple[str, ...] = ()
    # For a server on the user's device: how to start it, and to let `{origin}` call it.
    how_to_start: str = ""
    how_to_allow: str = ""

    # Chat: the name of the token limit, and whether `stream_options` is accepted.
    max_tokens_field: str = "max_tokens"
    stream_options: bool = True
    # Chat: a message with tool calls must have `reasoning_content`, even an empty one.
    needs_reasoning_content: bool = False
    # Responses: whether `store` and `include` are accepted.
    store_option: bool = True
    # Chat: a PDF is a `document_url` and not a `file`.
    document_urls: bool = False
    # Chat: only the assistant may speak after a tool.
    answers_tools: bool = False
    # Chat: the calls of the turn under way must have a thought signature, as on Gemini's wire.
    signs_calls: bool = False
    # Whether it fetches an attachment's URL itself.
    fetches_urls: bool = True
    # Whether tools can still be called while the answer is held to a schema. Most servers of
    # open models enforce it by a grammar, which silently leaves no way to call one.
    schema_with_tools: bool = False
    # What the ids of tool calls that another provider made must look like.
    call_id: str = r"[a-zA-Z0-9_-]{1,40}"


def _own_server(label: str, base_url: str = "", key_variable: str = "", **quirks: Any) -> Preset:
    """A server on the user's device."""
    return Preset(label, base_url, key_variable, fetches_urls=False, **quirks)


PRESETS: dict[str, Preset] = {
    "openai": Preset(
        "OpenAI",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "https://platform.openai.com/api-keys",
        wire="openai-responses",
        max_tokens_field="max_completion_tokens",
        schema_with_tools=True,
    ),
    "anthropic": Preset(
        "Anthropic",
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        "https://platform.claude.com/settings/keys",
        wire="anthropic-native",
        chat_url="https://api.anthropic.com/v1",
        schema_with_tools=True,
        chat_when_unnamed=False,
    ),
    "google": Preset(
        "Google",
        "https://generativelanguage.googleapis.com/v1beta",
        "GEMINI_API_KEY",
        "https://aistudio.google.com/apikey",
        wire="google-native",
        chat_url="https://generativelanguage.googleapis.com/v1beta/openai",
        signs_calls=True,
        schema_with_tools=True,
        chat_when_unnamed=False,
    ),
    "openrouter": Preset(
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "https://openrouter.ai/settings/keys",
    ),
    "azure-openai": Preset(
        "Azure OpenAI",
        "{AZURE_OPENAI_ENDPOINT}/openai/v1",
        "AZURE_OPENAI_API_KEY",
        schema_with_tools=True,
        max_tokens_field="max_completion_tokens",
    ),
    "cerebras": Preset(
        "Cerebras", "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", "https://cloud.cerebras.ai"
    ),
    "cloudflare-workers-ai": Preset(
        "Cloudflare Workers AI",
        "https://api.cloudflare.com/client/v4/accounts/{CLOUDFLARE_ACCOUNT_ID}/ai/v1",
        "CLOUDFLARE_API_KEY",
        "https://dash.cloudflare.com/profile/api-tokens",
    ),
    "cohere": Preset(
        "Cohere",
        "https://api.cohere.ai/compatibility/v1",
        "COHERE_API_KEY",
        "https://dashboard.cohere.com/api-keys",
    ),
    "deepseek": Preset(
        "DeepSeek",
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        "https://platform.deepseek.com/api_keys",
        needs_reasoning_content=True,
    ),
    "fireworks": Preset("Fireworks", "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    "groq": Preset(
        "Groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", "https://console.groq.com/keys"
    ),
    "huggingface": Preset(
        "Hugging Face",
        "https://router.huggingface.co/v1",
        "HF_TOKEN",
        "https://huggingface.co/settings/tokens",
    ),
    "hyperbolic": Preset("Hyperbolic", "https://api.hyperbolic.xyz/v1", "HYPERBOLIC_API_KEY"),
    "krater": Preset("Krater", "https://api.krater.ai/v1", "KRATER_API_KEY"),
    "mistral": Preset(
        "Mistral",
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        "https://console.mistral.ai/api-keys",
        stream_options=False,
        document_urls=True,
        answers_tools=True,
        call_id=r"[a-zA-Z0-9]{9}",
    ),
    "novita": Preset("Novita", "https://api.novita.ai/openai/v1", "NOVITA_API_KEY"),
    "perplexity": Preset(
        "Perplexity",
        "https://api.perplexity.ai/v1",
        "PERPLEXITY_API_KEY",
        wire="openai-responses",
        chat_when_unnamed=False,
        store_option=False,
    ),
    "siliconflow": Preset(
        "SiliconFlow China", "https://api.siliconflow.cn/v1", "SILICONFLOW_API_KEY"
    ),
    "siliconflow-global": Preset(
        "SiliconFlow", "https://api.siliconflow.com/v1", "SILICONFLOW_API_KEY"
    ),
    "together": Preset(
        "Together",
        "https://api.together.ai/v1",
        "TOGETHER_API_KEY",
        "https://api.together.ai/settings/api-keys",
    ),
    "tokenmix": Preset("TokenMix", "https://api.tokenmix.ai/v1", "TOKENMIX_API_KEY"),
    "xai": Preset(
        "xAI", "https://api.x.ai/v1", "XAI_API_KEY", "https://console.x.ai", wire="openai-responses"
    ),
    "ollama": _own_server(
        "Ollama",
        "http://localhost:11434/v1",
        how_to_start="Start Ollama, as with `ollama serve`.",
        how_to_allow="Set OLLAMA_ORIGINS={origin} in Ollama's environment, and restart it.",
    ),
    "lm-studio": _own_server(
        "LM Studio",
        "http://localhost:1234/v1",
        "LM_API_TOKEN",
        how_to_start="Start LM Studio's server, as with `lms server start`.",
        how_to_allow='Turn on "Enable CORS" in LM Studio, or run `lms server start --cors`.',
    ),
    "llama.cpp": _own_server(
        "llama.cpp",
        "http://localhost:8080/v1",
        "LLAMA_API_KEY",
        how_to_allow="Start llama-server with `--cors-origins {origin}`.",
    ),
    "vllm": _own_server(
        "vLLM",
        "http://localhost:8000/v1",
        "VLLM_API_KEY",
        how_to_allow="""Start vLLM with `--allowed-origins '["{origin}"]'`.""",
    ),
    "local": _own_server("The embedded model", embedded=("smollm2", "qwen3")),
}


def own_server_at(url: str) -> str | None:
    """The provider whose server on a user's device usually has this URL's port."""
    port = urls.origin(url).rpartition(":")[2]
    return next((name for name, p in PRESETS.items() if f":{port}/" in p.base_url and port), None)


def preset_for(provider: str) -> Preset:
    """The provider's preset. Any other label is a chat server with no quirks and no address."""
    return PRESETS.get(provider.lower()) or Preset(provider)

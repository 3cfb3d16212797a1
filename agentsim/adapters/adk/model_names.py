"""Resolves `model="a name"` to a model. `common/model_names.py` states the rules."""

from google.adk.models import BaseLlm
from google.adk.models.registry import LLMRegistry

from agentsim.adapters.common.model_names import is_on_public_server

# By a word in the name of a model's class. ADK has several classes for some providers.
_PROVIDERS = {"OpenAI": "openai", "Anthropic": "anthropic", "Claude": "anthropic", "Gem": "google"}


def model_named(name: str, own: BaseLlm) -> BaseLlm:
    provider = _provider_of(type(own))
    try:
        is_another_providers = _provider_of(LLMRegistry.resolve(name)) != provider
    except (ValueError, ImportError):  # ADK has no class for it, but the server may have it.
        is_another_providers = False
    if (
        is_another_providers
        and not _makes_its_own_client(own)
        and is_on_public_server(own, provider)
    ):
        return LLMRegistry.new_llm(name)
    return own.model_copy(update={"model": name})


def _provider_of(kind: type) -> str:
    names = " ".join(base.__name__ for base in kind.__mro__)
    return next((provider for word, provider in _PROVIDERS.items() if word in names), kind.__name__)


def _makes_its_own_client(llm: BaseLlm) -> bool:
    """Return whether it is the user's subclass of a provider's model, whose server is unknown."""
    is_adks = [kind.__module__.startswith("google.adk.") for kind in type(llm).__mro__]
    return not is_adks[0] and sum(is_adks) > 1  # One of them is BaseLlm.

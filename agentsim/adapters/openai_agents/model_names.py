"""The OpenAI Agents model that `model="a name"` stands for."""

import copy

from agents import Model, ModelProvider

from agentsim.adapters.common.model_names import is_on_public_server, name_field

# The prefixes by which the SDK chooses a class of model other than OpenAI's.
_PREFIXES = {"LitellmModel": "litellm/", "AnyLLMModel": "any-llm/"}


def model_named(name: str, own: Model, provider: ModelProvider) -> Model:
    """`provider` is the run's, which makes the models that agents give by name."""
    is_public = is_on_public_server(own, "openai")
    own_prefix = _PREFIXES.get(type(own).__name__, "openai/" if is_public else "")
    is_another_kind = name.startswith(tuple({*_PREFIXES.values()} - {own_prefix}))
    if (is_another_kind and is_public) or name_field(own, "model") is None:
        return provider.get_model(name)
    model = copy.copy(own)
    # Unless the name is explicit, a stored prompt's own model answers.
    vars(model).update(model=name.removeprefix(own_prefix), _model_is_explicit=True)
    return model

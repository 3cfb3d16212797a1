"""Resolves `model="a name"` to a model. `common/model_names.py` states the rules."""

import copy

from agents import Model, ModelProvider

from agentsim.adapters.common.model_names import is_on_public_server, name_field

# By these prefixes the SDK chooses a class of model other than OpenAI's.
_PREFIXES = {"LitellmModel": "litellm/", "AnyLLMModel": "any-llm/"}


def model_named(name: str, own: Model, provider: ModelProvider) -> Model:
    """Return the model for `name`. The run's `provider` makes it if a copy of `own` will not do."""
    is_public = is_on_public_server(own, "openai")
    own_prefix = _PREFIXES.get(type(own).__name__, "openai/" if is_public else "")
    is_another_kind = name.startswith(tuple({*_PREFIXES.values()} - {own_prefix}))
    if (is_another_kind and is_public) or name_field(own, "model") is None:
        return provider.get_model(name)
    model = copy.copy(own)
    # Unless the name is explicit, a stored prompt's own model answers.
    vars(model).update(model=name.removeprefix(own_prefix), _model_is_explicit=True)
    return model

"""Resolves `model="a name"` to a model. `common/model_names.py` states the rules."""

import copy

from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers import infer_provider_class

from agentsim.adapters.common.model_names import family, is_on_public_server, name_field


def model_named(name: str, own: Model) -> Model:
    if isinstance(own, WrapperModel):
        wrapper = copy.copy(own)
        wrapper.wrapped = model_named(name, own.wrapped)
        return wrapper
    if name == "test" or (own.provider is None and own.base_url is None):
        return infer_model(name)
    prefix, _, rest = name.partition(":")
    if rest and prefix != own.system and is_on_public_server(own, own.system) and _is_known(prefix):
        return infer_model(name)
    if (field := name_field(own, "_model_name")) is None:
        return infer_model(name)
    model = copy.copy(own)
    setattr(model, field, rest if rest and family(prefix) == family(own.system) else name)
    vars(model).pop("profile", None)  # It is cached, and depends on the name.
    return model


def _is_known(provider: str) -> bool:
    try:
        infer_provider_class(provider)
    except ValueError:
        return False
    return True

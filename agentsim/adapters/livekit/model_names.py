"""Resolves `model="a name"` to a model. `common/model_names.py` states the rules."""

import copy
import inspect
from typing import Any

from agentsim.adapters.common.model_names import not_by_name


def model_named(name: str, own: Any) -> Any:
    """Return a copy of `own` with another name. All plugins keep the name among their options."""
    if not isinstance(getattr(getattr(own, "_opts", None), "model", None), str):
        raise not_by_name(own)
    llm = copy.copy(own)
    llm._opts = copy.copy(own._opts)
    llm._opts.model = name
    # The OpenAI plugin chooses a reasoning effort by the name, which another model may refuse.
    old, new = _default_options(own, own._opts.model), _default_options(own, name)
    for option, value in new.items():
        if value != old[option] == getattr(own._opts, option):
            setattr(llm._opts, option, value)
    return llm


def _default_options(llm: Any, name: str) -> dict[str, Any]:
    """Return the options of an LLM of this class and name, if one can share `llm`'s client."""
    given = {"model": name, "client": getattr(llm, "_client", None), "api_key": "unused"}
    try:
        inspect.signature(type(llm)).bind(**given)
    except TypeError:
        return {}
    return dict(vars(type(llm)(**given)._opts))

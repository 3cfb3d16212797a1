import functools

import pytest


@pytest.fixture(params=["thread", "nested"])
def either_runner(request, simulate):
    return functools.partial(simulate, runner=request.param)

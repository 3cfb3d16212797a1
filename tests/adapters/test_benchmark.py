import pytest

from benchmarks import adapters
from tests.adapters.kit import KITS


@pytest.mark.parametrize("framework", adapters.FRAMEWORKS)
def test_the_benchmark_makes_its_rounds(framework):
    """It raises if a run, bare or simulated, has called the tool less often than it should."""
    pytest.importorskip(KITS[framework.replace("-", "_")])
    assert adapters.bare_cpu_per_round(framework, rounds=5, repeats=1) > 0
    assert adapters.simulated_cpu_per_round(framework, rounds=5, repeats=1) > 0

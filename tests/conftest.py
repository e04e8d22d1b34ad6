import matplotlib
import pytest
from hypothesis import settings

from lpquant.runtime.compiler import Kernel
from lpquant.solvers import kernels

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compiled_kernels():
    """On a fresh machine, the notice of a compile must not land in some test's captured output."""
    for kernel in vars(kernels).values():
        if isinstance(kernel, Kernel):
            kernel.load()

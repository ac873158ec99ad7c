import lacuna
import pytest
import torch

HAS_GPU = lacuna.backend != "cpu" and torch.cuda.is_available()


@pytest.fixture(params=["cpu", "cuda"] if HAS_GPU else ["cpu"])
def device(request):
    return torch.device(request.param)


@pytest.fixture
def gpu():
    if not HAS_GPU:
        pytest.skip("needs a package for GPUs, and a GPU")
    return torch.device("cuda")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """In early versions of PyTorch, many of its own operations lack float16 on the CPU."""
    try:
        return (yield)
    except RuntimeError as error:
        lacks_half = "not implemented for 'Half'" in str(error) or "only support Bfloat16" in str(
            error
        )
        if lacks_half and torch.__version__ < "2.3":
            pytest.skip(str(error))
        raise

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

import pytest

from tests.helm.chart import Helm


@pytest.fixture(params=["3", "4"])
def helm(tmp_path, request):
    return Helm(tmp_path, version=request.param)

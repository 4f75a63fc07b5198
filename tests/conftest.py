import pytest
from lab import Lab


@pytest.fixture
def lab(tmp_path):
    bench = Lab(tmp_path)
    yield bench
    bench.close()

import numpy as np
import pytest

from strehl import sac


@pytest.mark.parametrize("backend", ["cpu", "interpreter"])
def test_a_program_is_a_function_of_arrays(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("STREHL_CACHE", str(tmp_path))
    text = "int16[:], int81 main (uint8 A[:], int81 k) return (for a in A return (array (-a), sum (a * k)));"
    program = sac.parse(text, backend=backend)
    negated, total = program(np.arange(6, dtype=np.uint8)[::2], -(2**70))
    assert (negated.dtype, negated.tolist(), total.item()) == (np.int16, [0, -2, -4], -6 * 2**70)
    with pytest.raises(ValueError, match="256, which does not fit"):
        program([256], 1)

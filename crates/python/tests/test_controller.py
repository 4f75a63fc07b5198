import numpy as np
import pytest

import strehl

rng = np.random.default_rng(0)


@pytest.mark.parametrize(("precision", "limit"), [("f32", 1e-6), ("f16", 1e-3)])
def test_steps_follow_the_leaky_integrator(precision, limit):
    matrix = rng.normal(size=(701, 1303))
    control, exact, kept = strehl.Controller(matrix, gain=0.4, leak=0.01, precision=precision), 0.0, []
    for slopes in rng.normal(size=(20, 1303)):
        exact = 0.99 * exact - 0.4 * matrix @ slopes
        kept.append((control.step(slopes), exact))
    assert max(np.linalg.norm(commands - exact) / np.linalg.norm(exact) for commands, exact in kept) < limit


def test_any_layout_and_type_and_a_lost_spot():
    matrix = np.arange(12).reshape(3, 4)
    for given in [
        matrix,
        matrix.tolist(),
        np.asfortranarray(matrix, ">f4"),
        matrix.astype(np.float32).repeat(2, 1)[:, ::2],
    ]:
        control = strehl.Controller(given, gain=1.0, leak=0.0)
        assert control.step(np.array([2, np.nan, 0, 1], np.float32)[::-1]).tolist() == [-6, -18, -30]
    control.gain, control.leak = 0.5, 1.0
    control.set_matrix(-matrix)
    assert control.step([2, 0, 0, 0]).tolist() == control.commands.tolist() == [0, 4, 8]
    control.reset()
    assert not control.commands.any()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: strehl.Controller(np.ones(3)), r"\[command, slope\]"),
        (lambda: strehl.Controller(np.ones((0, 3))), "0×3"),
        (lambda: strehl.Controller([[np.nan]]), "NaN"),
        (lambda: strehl.Controller([[1]], leak=2), "leak"),
        (lambda: strehl.Controller([[1]], precision="f8"), "f16"),
        (lambda: strehl.Controller([[1]]).step([1, 2]), "2 slopes"),
        (lambda: strehl.Controller([[1]]).step([[1]]), "one axis"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()

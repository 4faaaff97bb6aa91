import pytest
from hypothesis import given
from hypothesis import strategies as st

from langgraph_context.errors import ConfigurationError
from langgraph_context.gpu.capacity import Capacity
from langgraph_context.gpu.devices import GIB, MIB
from langgraph_context.gpu.geometry import Geometry
from langgraph_context.gpu.pressure import LEVELS, next_level
from langgraph_context.gpu.settings import GuardSettings
from langgraph_context.gpu.sizing import largest_window, next_window, window_at
from tests.gpu.fakes import LLAMA_8B

SETTINGS = GuardSettings()
sizes = st.integers(0, 80 * GIB)
windows = st.integers(1, 300_000)


@pytest.mark.parametrize(
    ("kv_type", "slots", "window"),
    [("f16", 1, 20_480), ("q8_0", 1, 38_550), ("q4_0", 1, 72_817), ("f16", 4, 5120)],
)
def test_the_window_takes_what_weights_and_buffer_leave(kv_type, slots, window):
    memory = {"available": 8 * GIB, "weights": 5 * GIB, "buffer": 512 * MIB}
    assert largest_window(LLAMA_8B, kv_type=kv_type, slots=slots, **memory) == window


@given(sizes, sizes, st.integers(0, 2 * GIB), st.sampled_from(["f16", "q8_0", "q4_0"]))
def test_the_window_spares_the_buffer_and_one_more_token_would_not(free, weights, buffer, kv_type):
    geometry = Geometry.uniform(layers=32, kv_heads=8, head_dim=128)
    window = largest_window(
        geometry, available=free, weights=weights, buffer=buffer, kv_type=kv_type
    )
    assert window == 0 or free - weights - geometry.kv_bytes(window, kv_type) >= buffer
    assert free - weights - geometry.kv_bytes(window + 1, kv_type) < buffer


def test_no_window_is_longer_than_the_model_was_trained_for():
    fits = Capacity(geometry=LLAMA_8B, available=8 * GIB).fits()
    assert [fit.window for fit in fits] == [65_536, 123_361, 131_072]


@given(st.none() | windows, windows, st.integers(0, 300_000))
def test_a_window_is_within_the_clamps_and_fits_unless_it_is_the_minimum(current, wanted, fits):
    window = next_window(current, wanted=wanted, fits=fits, settings=SETTINGS)
    assert min(2048, wanted) <= window <= wanted
    assert window <= max(fits, 2048)


def test_a_reading_that_wavers_about_a_step_resizes_once():
    seen = [8192]
    for fits in (8100, 8200, 8100, 8300, 8191, 9000):
        seen.append(next_window(seen[-1], wanted=32_000, fits=fits, settings=SETTINGS))
    assert seen == [8192, 6144, 6144, 6144, 6144, 6144, 8192]


def test_each_level_leaves_less_of_the_window():
    assert [window_at(level, 16_384, minimum=2048) for level in LEVELS] == [
        16_384,
        16_384,
        8192,
        2048,
    ]


@pytest.mark.parametrize(
    ("current", "share", "level"),
    [
        ("normal", 0.799, "normal"),
        ("normal", 0.80, "compress"),
        ("normal", 0.90, "shrink"),
        ("normal", 0.95, "emergency"),
        ("emergency", 0.91, "emergency"),
        ("emergency", 0.89, "shrink"),
        ("shrink", 0.84, "compress"),
        ("compress", 0.76, "compress"),
        ("emergency", 0.74, "normal"),
    ],
)
def test_a_level_begins_at_its_threshold_and_ends_five_points_below(current, share, level):
    assert next_level(current, share, SETTINGS) == level


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"compress_at": 80}, "compress_at"),
        ({"shrink_at": 0.5}, "shrink_at"),
        ({"soft_limit": float("nan")}, "soft_limit"),
        ({"max_window": 1000}, "max_window"),
        ({"kv_type": "q5"}, "kv_type"),
        ({"when_full": "crash"}, "when_full"),
        ({"poll_seconds": 0}, "poll_seconds"),
    ],
)
def test_a_bad_setting_is_refused_by_name(values, named):
    with pytest.raises(ConfigurationError, match=named):
        GuardSettings(**values)

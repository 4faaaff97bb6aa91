import pytest

from scripts.measure_gpu import measure, read_memory


@pytest.mark.gpu
@pytest.mark.timeout(1800)
def test_a_card_gives_up_the_memory_that_was_predicted():
    assert read_memory().kind == "nvidia", "this test needs an NVIDIA card"
    for row in measure()["rows"]:
        assert row["logged"] == pytest.approx(row["predicted"], rel=0.02)
        # Working buffers grow a little with the window too, and a driver allocates in pages.
        assert row["measured"] == pytest.approx(row["predicted"], rel=0.02, abs=64 * 2**20)

import json

import pynvml
import pytest

from langgraph_context.cli import main
from langgraph_context.gpu.devices import GIB, Device
from tests.gpu.mock_servers import MockGateway, MockLlamaCpp, MockOllama


@pytest.fixture
def gpu(monkeypatch, capsys):
    """Run the command on a machine with one card, and return its status and its words."""
    card = Device(kind="nvidia", name="RTX 4060", total=8 * GIB, available=6 * GIB)
    monkeypatch.setattr("langgraph_context.gpu.probes.machine.read_machine", lambda _: [card])
    for name in ("OLLAMA_KV_CACHE_TYPE", "OLLAMA_NUM_PARALLEL"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments):
        status = main(["gpu", *arguments])
        return status, " ".join("".join(capsys.readouterr()).split())

    return run


def test_the_devices_are_listed(gpu):
    assert "RTX 4060 nvidia 8.0 GiB 2.0 GiB 6.0 GiB 25%" in gpu()[1]


def test_a_models_folder_gives_the_largest_window_for_each_kv_type(gpu, tmp_path):
    config = {"num_hidden_layers": 32, "num_attention_heads": 8, "hidden_size": 1024}
    (tmp_path / "config.json").write_text(json.dumps(config))
    report = json.loads(gpu("--model", str(tmp_path), "--json")[1])
    windows = {fit["kv_type"]: fit["window"] for fit in report["windows"]}
    assert windows == {"f16": 45_056, "q8_0": 84_811, "q4_0": 160_199}
    assert "The weights are not counted" in gpu("--model", str(tmp_path))[1]


def test_an_ollama_model_is_sized_with_its_weights(gpu):
    with MockOllama(loaded=None) as server:
        _, text = gpu("--model", "ollama/llama", "--base-url", server.url)
    assert "f16 128.0 KiB 12,288 1.5 GiB" in text
    assert "q4_0 36.0 KiB 32,768 1.1 GiB the model's maximum" in text
    assert "less a buffer of 512.0 MiB and 4.0 GiB of weights" in text


def test_a_server_needs_only_its_address(gpu):
    with MockLlamaCpp() as server:
        _, text = gpu("--base-url", server.url)
    assert "llama.cpp runs on this machine, and gives a request 4,096 tokens in each of 4" in text


def test_a_hosted_model_is_said_to_be_so(gpu):
    assert "gpt-4o is hosted" in gpu("--model", "gpt-4o")[1]


def test_each_failure_has_its_remedy(gpu):
    with MockOllama(status=500) as broken, MockGateway() as other:
        failures = {
            "Check that it runs": gpu("--model", "ollama/llama", "--base-url", broken.url),
            "Check the address": gpu("--base-url", other.url),
            "give ollama/NAME": gpu("--model", "llama3:8b"),
            "there is no such file": gpu("--model", "mistral/config.json"),
        }
    for remedy, (status, text) in failures.items():
        assert (status, remedy in text) == (1, True), text


def test_a_downloaded_model_is_sized_though_its_maker_is_a_provider(gpu, tmp_path, monkeypatch):
    config = {"num_hidden_layers": 32, "num_attention_heads": 8, "hidden_size": 1024}
    snapshot = tmp_path / "models--mistralai--Mistral-7B-v0.1/snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert "f16 128.0 KiB 45,056" in gpu("--model", "mistralai/Mistral-7B-v0.1")[1]


def test_a_driver_that_fails_is_named_with_a_remedy(gpu, monkeypatch):
    def fail(_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)

    monkeypatch.setattr("langgraph_context.gpu.probes.machine.read_machine", fail)
    status, text = gpu()
    assert (status, "version mismatch" in text, "Check the driver" in text) == (1, True, True)

"""The real pynvml binding, on a driver made of C callbacks."""

import ctypes
import sys
from ctypes import POINTER, c_uint, c_ulonglong, c_void_p
from dataclasses import dataclass
from types import SimpleNamespace

import pynvml
import pytest

from langgraph_context.gpu.devices import GIB, Device
from langgraph_context.gpu.probes.machine import read_machine
from langgraph_context.gpu.probes.nvidia import read_nvidia
from tests.gpu.fakes import IN_PROCESS

RAM = Device(kind="cpu", name="System RAM", total=64 * GIB, available=50 * GIB)


@dataclass
class Gpu:
    uuid: str
    total: int = 24 * GIB
    free: int = 20 * GIB
    instances: tuple = ()
    memory_error: int = 0
    handle_error: int = 0


def driver(cards, init_error=0):  # noqa: C901 (a function for each of the driver's)
    """Return what stands in for libnvidia-ml. A handle is an index into `known`, plus one."""
    known = [*cards, *(instance for card in cards for instance in card.instances)]
    library = SimpleNamespace(open=0)

    def export(*argument_types):
        def register(function):
            callback = ctypes.CFUNCTYPE(ctypes.c_int, *argument_types)
            setattr(library, function.__name__, callback(lambda *args: function(*args) or 0))

        return register

    def write(buffer, text):
        ctypes.memmove(buffer, text.encode() + b"\0", len(text) + 1)

    @export(c_uint)
    def nvmlInitWithFlags(_):
        library.open += not init_error
        return init_error

    @export()
    def nvmlShutdown():
        library.open -= 1

    @export(POINTER(c_uint))
    def nvmlDeviceGetCount_v2(count):
        count[0] = len(cards)

    @export(c_uint, c_void_p)
    def nvmlDeviceGetHandleByIndex_v2(index, handle):
        c_void_p.from_address(handle).value = index + 1
        return cards[index].handle_error

    @export(c_void_p, c_void_p, c_uint)
    def nvmlDeviceGetUUID(handle, buffer, _):
        write(buffer, known[handle - 1].uuid)

    @export(c_void_p, c_void_p, c_uint)
    def nvmlDeviceGetName(handle, buffer, _):
        write(buffer, known[handle - 1].uuid.partition("-")[2])

    @export(c_void_p, c_void_p)
    def nvmlDeviceGetMemoryInfo(handle, memory):
        card = known[handle - 1]
        # The driver's own reserve is in neither `free` nor `used`.
        (c_ulonglong * 3).from_address(memory)[:] = card.total, card.free, 0
        return pynvml.NVML_ERROR_NO_PERMISSION if card.instances else card.memory_error

    @export(c_void_p, POINTER(c_uint), POINTER(c_uint))
    def nvmlDeviceGetMigMode(handle, current, _):
        current[0] = pynvml.NVML_DEVICE_MIG_ENABLE
        return 0 if known[handle - 1].instances else pynvml.NVML_ERROR_NOT_SUPPORTED

    @export(c_void_p, POINTER(c_uint))
    def nvmlDeviceGetMaxMigDeviceCount(_, count):
        count[0] = 7

    @export(c_void_p, c_uint, c_void_p)
    def nvmlDeviceGetMigDeviceHandleByIndex(handle, index, instance):
        instances = known[handle - 1].instances[index:]
        c_void_p.from_address(instance).value = known.index(instances[0]) + 1 if instances else 0
        return 0 if instances else pynvml.NVML_ERROR_NOT_FOUND

    return library


@pytest.fixture
def install(monkeypatch):
    def install(*cards, **options):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(pynvml, "nvmlLib", driver(cards, **options))
        monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
        return pynvml.nvmlLib

    return install


def test_each_card_is_read_and_the_driver_is_let_go(install):
    library = install(Gpu("GPU-aa"), Gpu("GPU-bb", total=80 * GIB, free=GIB))
    assert read_nvidia({}, RAM) == [
        Device(kind="nvidia", name="aa", total=24 * GIB, available=20 * GIB),
        Device(kind="nvidia", name="bb", total=80 * GIB, available=GIB),
    ]
    assert library.open == 0


@pytest.mark.parametrize(
    ("selection", "names"),
    [
        ("2,0", ["bc", "aa"]),
        (" 1 , 2", ["bb", "bc"]),
        ("GPU-bc,GPU-a", ["bc", "aa"]),
        ("GPU-b", []),
        ("0,7,1", ["aa"]),
        ("0,-1,1", ["aa"]),
        ("", []),
    ],
)
def test_cuda_visible_devices_chooses_and_orders_the_cards(install, selection, names):
    install(Gpu("GPU-aa"), Gpu("GPU-bb"), Gpu("GPU-bc"))
    assert [card.name for card in read_nvidia({"CUDA_VISIBLE_DEVICES": selection}, RAM)] == names


@pytest.mark.parametrize(
    ("environment", "total"), [({}, 10 * GIB), ({"CUDA_VISIBLE_DEVICES": "MIG-two"}, 20 * GIB)]
)
def test_a_partitioned_card_gives_the_memory_of_one_instance(install, environment, total):
    instances = (Gpu("MIG-one", 10 * GIB, GIB), Gpu("MIG-two", 20 * GIB, GIB))
    install(Gpu("GPU-aa", total=80 * GIB, instances=instances))
    assert [card.total for card in read_nvidia(environment, RAM)] == [total]


def test_an_integrated_gpu_has_the_systems_ram(install):
    install(Gpu("GPU-spark", memory_error=pynvml.NVML_ERROR_NOT_SUPPORTED))
    assert read_nvidia({}, RAM) == [
        Device(kind="nvidia", name="spark", total=64 * GIB, available=50 * GIB, unified=True)
    ]


def test_a_card_of_another_job_is_passed_over(install):
    install(Gpu("GPU-aa", handle_error=pynvml.NVML_ERROR_NO_PERMISSION), Gpu("GPU-bb"))
    assert [card.name for card in read_nvidia({}, RAM)] == ["bb"]


def test_what_pytorch_holds_unused_is_available(install, monkeypatch):
    install(Gpu("GPU-aa", free=GIB))
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 1,
        memory_reserved=lambda _: 9 * GIB,
        memory_allocated=lambda _: 6 * GIB,
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    assert read_nvidia({}, RAM)[0].available == 4 * GIB


def test_without_a_driver_the_machine_has_no_nvidia_card(install):
    install(Gpu("GPU-aa"), init_error=pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
    assert read_nvidia({}, RAM) == []


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS is never asked for NVIDIA cards")
def test_the_guard_follows_the_card_and_not_the_ram(install, make_guard):
    install(Gpu("GPU-aa", free=GIB))
    guard = make_guard(probe=None, in_process=True)
    assert [device.kind for device in read_machine()] == ["nvidia", "cpu"]
    assert guard.assess(IN_PROCESS).level == "emergency"


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS is never asked for NVIDIA cards")
def test_a_card_that_has_fallen_off_the_bus_degrades_the_guard(install, make_guard):
    install(Gpu("GPU-aa", memory_error=pynvml.NVML_ERROR_GPU_IS_LOST))
    verdict = make_guard(probe=None, in_process=True).assess(IN_PROCESS, window=8000)
    assert verdict.window == 8000
    assert verdict.degraded == (
        "The guard cannot read this machine's memory (NVMLError_GpuIsLost).",
    )

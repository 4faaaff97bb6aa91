"""AMD on a sysfs tree, Apple on output in its tools' formats, and RAM on a cgroup tree."""

from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from langgraph_context.gpu.devices import GIB, MIB, Device, memory_for
from langgraph_context.gpu.probes.amd import read_amd
from langgraph_context.gpu.probes.apple import read_apple
from langgraph_context.gpu.probes.ram import read_ram

RAM = Device(kind="cpu", name="System RAM", total=64 * GIB, available=10 * GIB)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")


def amd_card(root, number, total, used, **more):
    files = {"mem_info_vram_total": total, "mem_info_vram_used": used, **more}
    write(root / f"sys/class/drm/card{number}/device", files)


def test_amd_cards_are_read_in_order_and_other_entries_are_not(tmp_path):
    amd_card(tmp_path, 10, 16 * GIB, GIB)
    amd_card(tmp_path, 2, 24 * GIB, 4 * GIB, product_name="Radeon RX 7900 XTX")
    write(tmp_path / "sys/class/drm", {"card0/device/vendor": "0x8086", "card2-DP-1/status": "on"})
    assert read_amd({}, RAM, tmp_path) == [
        Device(kind="amd", name="Radeon RX 7900 XTX", total=24 * GIB, available=20 * GIB),
        Device(kind="amd", name="AMD card10", total=16 * GIB, available=15 * GIB),
    ]


@pytest.mark.parametrize(
    ("environment", "names"),
    [
        ({"HIP_VISIBLE_DEVICES": "1"}, ["AMD card1"]),
        ({"ROCR_VISIBLE_DEVICES": "GPU-id2"}, ["AMD card2"]),
        ({"ROCR_VISIBLE_DEVICES": "2,1", "HIP_VISIBLE_DEVICES": "0"}, ["AMD card2"]),
    ],
)
def test_rocms_variables_choose_the_cards(tmp_path, environment, names):
    for number in range(3):
        amd_card(tmp_path, number, 16 * GIB, 0, unique_id=f"id{number}")
    assert [card.name for card in read_amd(environment, RAM, tmp_path)] == names


def test_an_apu_borrows_only_the_ram_that_is_free(tmp_path):
    amd_card(tmp_path, 0, GIB, 0, mem_info_gtt_total=32 * GIB, mem_info_gtt_used=2 * GIB)
    [apu] = read_amd({}, RAM, tmp_path)
    assert (apu.total, apu.available, apu.unified) == (33 * GIB, 11 * GIB, True)


VM_STAT = """Mach Virtual Memory Statistics: (page size of 16384 bytes)
Pages free:                              {free}.
Pages active:                            612345.
Pages inactive:                          131072.
Pages speculative:                        65536.
Pages wired down:                        150000.
"Translation faults":                 987654321.
"""
IOREG = """+-o AGXAcceleratorG14X  <class AGXAcceleratorG14X, id 0x100000abc, registered>
    {
      "PerformanceStatistics" = {"In use system memory (driver)"=0,\
"Alloc system memory"=9663676416,"In use system memory"=8589934592}
    }
"""


@pytest.mark.parametrize(
    ("installed", "wired_limit", "free_pages", "total", "available"),
    [
        (24, "", 65536, 16, 4),
        (64, "iogpu.wired_limit_mb: 0", 3_000_000, 48, 40),
        (64, "iogpu.wired_limit_mb: 57344", 3_500_000, 56, 48),
    ],
)
def test_apple_silicon_has_metals_share_of_ram(
    installed, wired_limit, free_pages, total, available
):
    system = f"hw.memsize: {installed * GIB}\nmachdep.cpu.brand_string: Apple M2 Max\n{wired_limit}"
    outputs = {"sysctl": system, "vm_stat": VM_STAT.format(free=free_pages), "ioreg": IOREG}
    assert read_apple(lambda program, *_: outputs[Path(program).name]) == Device(
        kind="apple",
        name="Apple M2 Max",
        total=total * GIB,
        available=available * GIB,
        unified=True,
    )


V2 = {
    "proc/self/cgroup": "0::/pod/app",
    "sys/fs/cgroup/pod/memory.max": 4 * GIB,
    "sys/fs/cgroup/pod/memory.current": 3 * GIB,
    "sys/fs/cgroup/pod/memory.stat": f"anon 5\ninactive_file {GIB}",
    "sys/fs/cgroup/pod/app/memory.max": "max",
    "sys/fs/cgroup/pod/app/memory.current": GIB,
}
V1_IN_A_CONTAINER = {
    "proc/self/cgroup": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": 2 * GIB,
    "sys/fs/cgroup/memory/memory.usage_in_bytes": 3 * GIB,
}


@pytest.mark.parametrize(
    ("files", "total", "available"), [({}, 64, 48), (V2, 4, 2), (V1_IN_A_CONTAINER, 2, 0)]
)
def test_ram_is_bounded_by_every_control_group(tmp_path, monkeypatch, files, total, available):
    system = SimpleNamespace(total=64 * GIB, available=48 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: system)
    write(tmp_path, files)
    ram = read_ram(root=tmp_path)
    assert (ram.total, ram.available) == (total * GIB, available * GIB)


def test_a_limit_that_this_process_already_exceeds_leaves_nothing():
    assert read_ram(MIB) == Device(kind="cpu", name="System RAM", total=MIB, available=0)


@pytest.mark.parametrize(("seat", "total"), [(None, 32), ((1,), 8), ("cpu", 64)])
def test_a_model_draws_on_the_memory_that_it_sits_in(seat, total):
    cards = [Device(total=size * GIB, available=0) for size in (24, 8)]
    integrated = Device(total=64 * GIB, available=0, unified=True)
    assert memory_for([*cards, integrated, RAM], seat).total == total * GIB

"""The choice of a device, on a described machine. Only the driver's answers are made up."""

import dataclasses
from types import SimpleNamespace

import pynvml
import pytest

from assay.building.toolchain import Toolchain
from assay.judging.coordinator.devices import Devices
from assay.targets import gpus

EXCLUSIVE = SimpleNamespace(uuid="GPU-aaa", mode=pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)
FIRST, SECOND = (SimpleNamespace(uuid=f"GPU-{name}", mode=0) for name in ("bbb", "ccc"))
INSTANCE = SimpleNamespace(uuid="MIG-ddd", whole=SECOND)


def refuse(code):
    raise pynvml.NVMLError(code)


@pytest.fixture
def choose(monkeypatch, tmp_path):
    present = [EXCLUSIVE, FIRST, SECOND]
    for name, answer in {
        "Init": lambda: None,
        "DeviceGetCount": lambda: len(present),
        "DeviceGetHandleByIndex": present.__getitem__,
        "DeviceGetHandleByUUID": lambda uuid: INSTANCE if uuid == INSTANCE.uuid else refuse(6),
        "DeviceGetDeviceHandleFromMigDeviceHandle": lambda handle: handle.whole,
        "DeviceGetCudaComputeCapability": lambda _: (9, 0),
        "DeviceGetComputeMode": lambda handle: handle.mode,
        "DeviceGetUUID": lambda handle: handle.uuid,
        "DeviceGetName": lambda _: "H100",
    }.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)
    monkeypatch.setattr(gpus, "_started", gpus._started.__wrapped__)
    monkeypatch.setattr(gpus, "_DEVICES", tmp_path)

    def choose(visible, target="auto", *, gpu=None, cuda="13.0"):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        return Devices.choose(target, dataclasses.replace(Toolchain.discover(), torch_cuda=cuda), gpu=gpu)

    return choose


@pytest.mark.parametrize(
    ("visible", "gpu", "expected"),
    [
        (None, None, [FIRST, SECOND]),
        (None, 1, [FIRST]),
        ("", 2, [SECOND]),
        ("2,1", 0, [SECOND]),
        ("GPU-c", None, [SECOND]),
        ("MIG-ddd", None, [INSTANCE]),
        ("MIG-ddd", 0, [INSTANCE]),
    ],
)
def test_a_number_or_a_name_gets_its_gpu(choose, visible, gpu, expected):
    devices = choose(visible, gpu=gpu)
    assert [each.uuid for each in devices.gpus] == [each.uuid for each in expected]
    assert (devices.target, devices.unsupported_reason, devices.warning) == ("cuda", "", None)


@pytest.mark.parametrize(
    ("visible", "options", "phrase"),
    [
        (None, {"gpu": 0}, "compute mode"),
        ("", {"gpu": 3}, "no GPU 3: this machine has 3"),
        ("1", {"gpu": 1}, "CUDA_VISIBLE_DEVICES=1 shows 1"),
        ("-1", {"gpu": 0}, "CUDA_VISIBLE_DEVICES is '-1'"),
        (None, {"gpu": 1, "cuda": None}, "without CUDA"),
    ],
)
def test_a_gpu_that_cannot_be_had_is_never_replaced(choose, visible, options, phrase):
    devices = choose(visible, **options)
    assert (devices.target, devices.gpus) == ("cuda", ())
    assert phrase in devices.unsupported_reason


@pytest.mark.parametrize(
    ("visible", "cuda", "phrase"),
    [("", "13.0", "is ''"), ("MIG-absent", "13.0", "is 'MIG-absent'"), (None, None, "without CUDA")],
)
def test_auto_says_why_it_takes_the_cpu_and_the_cpu_target_does_not(choose, caplog, visible, cuda, phrase):
    assert (choose(visible, "cpu", cuda=cuda), caplog.text) == (Devices("cpu"), "")
    devices = choose(visible, cuda=cuda)
    assert (devices.target, devices.warning.id) == ("cpu", "gpu-not-used")
    assert phrase in devices.warning.message
    assert devices.warning.message in caplog.text


def test_a_broken_driver_is_told_from_a_machine_without_a_gpu(choose, monkeypatch, tmp_path):
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: refuse(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH))
    assert choose(None) == Devices("cpu")
    (tmp_path / "nvidia0").touch()
    assert "version mismatch" in choose(None).warning.message

"""The devices that are present, and the choice among them."""

from __future__ import annotations

from offloom.support import settings
from offloom.support.diagnostics import DeviceError


def devices() -> list[str]:
    """The names of the devices that are present, as `device=` takes them."""
    return ["cpu"]


def choose_device(requested: object) -> str:
    name = requested if requested is not None else settings.device() or "cpu"
    if name in devices():
        return str(name)
    if requested is None:
        origin, remedy = "OFFLOOM_DEVICE", "Set OFFLOOM_DEVICE=cpu, or unset it."
    else:
        origin, remedy = "device=", 'Pass device="cpu", or leave it out.'
    raise DeviceError(
        f"{origin} asks for the device {name!r}, but this version of offloom runs only on 'cpu'.\n"
        f"  {remedy} `offloom devices` lists what is present."
    )

"""Where tensors go, what they hold, and whether they fit."""

from gemmharness.guard.admission import Admission
from gemmharness.guard.gpu import GpuAdmission
from gemmharness.guard.host import HostAdmission
from gemmharness.model import GPU, HOST, Device

ADMISSIONS: dict[Device, type[Admission]] = {HOST: HostAdmission, GPU: GpuAdmission}

// Checks the host services that CUDA needs besides the driver. NVML lists the GPUs even without
// them.

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "agent/devices/nvml.h"
#include "common/os/process.h"

namespace drover::agent {
namespace {

struct NvmlFabricInfo {
  enum State : uint8_t { kNoFabric = 0, kCompleted = 3 };

  std::array<uint8_t, 16> cluster;
  int status;
  unsigned clique;
  State state;
};

std::string CheckUnifiedMemory(const fs::path& root) {
  // Under WSL the driver has no files.
  if (!Exists(root / "dev/nvidiactl") && !Exists(root / "proc/driver/nvidia")) return "";
  // CUDA loads the module on first use by running nvidia-modprobe, which a task may not be allowed
  // to do.
  if (!Exists(root / "dev/nvidia-uvm"))
    RunToEnd("nvidia-modprobe", {.arguments = {root / "usr/bin/nvidia-modprobe", "-u", "-c=0"}}, "",
             absl::Seconds(30))
        .IgnoreError();
  if (Exists(root / "dev/nvidia-uvm")) return "";
  return "there is no /dev/nvidia-uvm, which CUDA needs; run nvidia-modprobe -u -c=0";
}

bool FabricManagerRuns(const fs::path& root) {
  std::error_code error;
  for (fs::directory_iterator entry(root / "proc", error), end; entry != end;
       entry.increment(error)) {
    // The kernel keeps 15 characters of a name.
    if (ReadTrimmed(entry->path() / "comm").value_or("") == "nv-fabricmanage") return true;
  }
  return false;
}

std::string CheckFabric(const Nvml& nvml, const std::vector<NvidiaSlot>& slots,
                        const fs::path& root) {
  // From Hopper on, each GPU reports whether it has joined the fabric. If any has, Fabric Manager
  // works, and is not the reason why others have not.
  bool reports_fabric = false;
  for (const NvidiaSlot& slot : slots) {
    NvmlFabricInfo info{};
    if (slot.gpu == nullptr ||
        nvml.TryCall("nvmlDeviceGetGpuFabricInfo", slot.gpu, &info) != Nvml::kSuccess ||
        info.state == NvmlFabricInfo::kNoFabric)
      continue;
    if (info.state == NvmlFabricInfo::kCompleted && info.status == Nvml::kSuccess) return "";
    reports_fabric = true;
  }
  std::error_code error;
  const bool has_switches =
      !fs::is_empty(root / "proc/driver/nvidia-nvswitch/devices", error) && !error;
  if (!reports_fabric && (!has_switches || FabricManagerRuns(root))) return "";
  return "Fabric Manager has not set up the NVSwitches; see systemctl status nvidia-fabricmanager";
}

}  // namespace

std::function<std::string()> MakeNvidiaServiceCheck(std::shared_ptr<const Nvml> nvml,
                                                    std::vector<NvidiaSlot> slots, fs::path root) {
  return [nvml = std::move(nvml), slots = std::move(slots), root = std::move(root),
          fabric_is_up = false]() mutable {
    std::string problem = CheckUnifiedMemory(root);
    if (!problem.empty() || fabric_is_up) return problem;
    problem = CheckFabric(*nvml, slots, root);
    fabric_is_up = problem.empty();
    return problem;
  };
}

bool HasContainerToolkit(const fs::path& root) {
  for (const char* folder : {"usr/bin", "usr/local/bin", "snap/docker/current/usr/bin"}) {
    for (const char* program : {"nvidia-container-runtime-hook", "nvidia-cdi-hook"}) {
      if (Exists(root / folder / program)) return true;
    }
  }
  return false;
}

}  // namespace drover::agent

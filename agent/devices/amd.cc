// AMD GPUs through the amdgpu driver's files in sysfs.

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <re2/re2.h>

#include <map>
#include <string>
#include <vector>

#include "agent/devices/discovery.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace drover::agent {
namespace {

// Reads a sysfs attribute. Empty if the card does not have it.
std::string ReadAttribute(const fs::path& device, const char* name) {
  return ToText(ReadTrimmed(device / name).value_or(""));
}

absl::StatusOr<std::vector<std::string>> ListFolderIfExists(const fs::path& path) {
  if (!Exists(path)) return std::vector<std::string>();
  ASSIGN_OR_RETURN(const Fd folder, Open(path, O_RDONLY | O_DIRECTORY));
  return ListFolder(folder);
}

v1::Reading ReadAmdGpu(const std::string& uuid, const fs::path& device) {
  v1::Reading reading;
  reading.set_uuid(uuid);
  double value = 0;
  if (absl::SimpleAtod(ReadAttribute(device, "gpu_busy_percent"), &value))
    reading.set_utilization(value / 100);
  if (absl::SimpleAtod(ReadAttribute(device, "mem_info_vram_used"), &value))
    reading.set_memory_bytes(value);
  for (const std::string& sensor :
       ListFolderIfExists(device / "hwmon").value_or(std::vector<std::string>())) {
    if (absl::SimpleAtod(ReadAttribute(device / "hwmon" / sensor, "temp1_input"), &value))
      reading.set_celsius(value / 1000);
  }
  return reading;
}

}  // namespace

absl::StatusOr<Gpus> FindAmdGpus(const fs::path& root) {
  static const RE2 kPciAddress(R"([0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])");
  static const RE2 kDeviceFile(R"((card|renderD)\d+)");
  Gpus gpus;
  std::map<std::string, fs::path> folders;
  // Without the compute interface, the cards can only do graphics.
  if (!Exists(root / "dev/kfd")) return gpus;
  const fs::path driver = root / "sys/bus/pci/drivers/amdgpu";
  ASSIGN_OR_RETURN(const std::vector<std::string> entries, ListFolderIfExists(driver));
  for (const std::string& address : entries) {
    if (!RE2::FullMatch(address, kPciAddress)) continue;
    const fs::path device = driver / address;
    v1::Device& gpu = gpus.devices.emplace_back();
    gpu.set_kind("rocm");
    gpu.set_index(static_cast<int>(gpus.devices.size()) - 1);
    // Only newer cards have an identifier, and only server cards a name.
    const std::string id = ReadAttribute(device, "unique_id");
    const std::string name = ReadAttribute(device, "product_name");
    gpu.set_uuid(id.empty() ? "PCI-" + address : "GPU-" + id);
    gpu.set_model(name.empty() ? "AMD " + ReadAttribute(device, "device") : name);
    if (int64_t bytes = 0; absl::SimpleAtoi(ReadAttribute(device, "mem_info_vram_total"), &bytes)) {
      gpu.set_memory_bytes(bytes);
    }
    // It is -1 on a host with one NUMA node.
    if (int node = 0; absl::SimpleAtoi(ReadAttribute(device, "numa_node"), &node))
      gpu.set_numa_group(node + 1);
    folders[gpu.uuid()] = device;
    ASSIGN_OR_RETURN(const std::vector<std::string> files, ListFolderIfExists(device / "drm"));
    for (const std::string& file : files) {
      if (RE2::FullMatch(file, kDeviceFile)) gpu.add_files(root / "dev/dri" / file);
    }
  }
  gpus.read_usage = [folders] {
    v1::Readings readings;
    for (const auto& [uuid, folder] : folders) *readings.add_gpus() = ReadAmdGpu(uuid, folder);
    return readings;
  };
  gpus.probe = [folders] {
    Faults faults;
    for (const auto& [uuid, folder] : folders) {
      if (!Exists(folder)) faults[uuid] = kGpuGone;
    }
    return faults;
  };
  return gpus;
}

}  // namespace drover::agent

// NVIDIA GPUs through NVML, which comes with the driver and is loaded only if it is there.

#include <absl/cleanup/cleanup.h>
#include <dlfcn.h>
#include <spdlog/spdlog.h>

#include <array>

#include "agent/devices/discovery.h"
#include "common/status.h"
#include "common/text.h"

namespace drover::agent {
namespace {

// From NVML's reference manual.
constexpr int kDriverNotLoaded = 9;
constexpr int kNotSupported = 3;
constexpr unsigned kTextBytes = 96;
struct NvmlMemory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

class Nvml {
 public:
  explicit Nvml(void* library) : library_(library) {}

  // A result of `allowed` is no error. Returns the result.
  template <typename... Arguments>
  absl::StatusOr<int> Try(int allowed, const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    if (function == nullptr) return absl::InternalError(absl::StrCat("NVML lacks ", name));
    const int result = function(arguments...);
    if (result == 0 || result == allowed) return result;
    const auto describe =
        reinterpret_cast<const char* (*)(int)>(dlsym(library_, "nvmlErrorString"));
    return absl::InternalError(
        absl::StrCat("NVML's ", name, " failed: ", describe != nullptr ? describe(result) : "",
                     " (", result, "); mend the driver, or set slot_type: cpu"));
  }

  template <typename... Arguments>
  absl::Status Call(const char* name, Arguments... arguments) const {
    return Try(0, name, arguments...).status();
  }

 private:
  void* library_;
};

absl::StatusOr<v1::Device> DescribeNvidiaGpu(const Nvml& nvml, unsigned index,
                                             const fs::path& root) {
  void* handle = nullptr;
  std::array<char, kTextBytes + 1> uuid{};
  std::array<char, kTextBytes + 1> name{};
  NvmlMemory memory{};
  unsigned minor = 0;
  RETURN_IF_ERROR(nvml.Call("nvmlDeviceGetHandleByIndex_v2", index, &handle));
  RETURN_IF_ERROR(nvml.Call("nvmlDeviceGetUUID", handle, uuid.data(), kTextBytes));
  RETURN_IF_ERROR(nvml.Call("nvmlDeviceGetName", handle, name.data(), kTextBytes));
  // GPUs that share the host's memory have no size, and those under WSL no device file.
  RETURN_IF_ERROR(nvml.Try(kNotSupported, "nvmlDeviceGetMemoryInfo", handle, &memory).status());
  ASSIGN_OR_RETURN(const int no_file,
                   nvml.Try(kNotSupported, "nvmlDeviceGetMinorNumber", handle, &minor));

  v1::Device gpu;
  gpu.set_kind("cuda");
  gpu.set_index(static_cast<int>(index));
  gpu.set_uuid(ToText(uuid.data()));
  gpu.set_model(ToText(name.data()));
  gpu.set_memory_bytes(static_cast<int64_t>(memory.total));
  if (no_file == 0) gpu.add_files(root / absl::StrCat("dev/nvidia", minor));
  return gpu;
}

}  // namespace

absl::StatusOr<Devices> FindNvidiaGpus(const fs::path& root) {
  Devices gpus;
  // It stays loaded: NVML starts threads of its own.
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (library == nullptr) return gpus;
  const Nvml nvml(library);
  ASSIGN_OR_RETURN(const int started, nvml.Try(kDriverNotLoaded, "nvmlInit_v2"));
  if (started == kDriverNotLoaded) {
    spdlog::warn("NVML is installed, but NVIDIA's driver is not loaded, so no NVIDIA GPU is used");
    return gpus;
  }
  const absl::Cleanup shut_down = [&] { nvml.Call("nvmlShutdown").IgnoreError(); };

  unsigned count = 0;
  RETURN_IF_ERROR(nvml.Call("nvmlDeviceGetCount_v2", &count));
  for (unsigned index = 0; index < count; ++index) {
    ASSIGN_OR_RETURN(gpus.emplace_back(), DescribeNvidiaGpu(nvml, index, root));
  }
  return gpus;
}

}  // namespace drover::agent

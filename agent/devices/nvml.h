#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>
#include <dlfcn.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/devices/discovery.h"

// NVML comes with NVIDIA's driver, and is loaded only if it is there. The numbers in this folder
// are from its reference manual.
namespace drover::agent {

// Thread-safe, as the library is.
class Nvml {
 public:
  enum Result {
    kSuccess = 0,
    kNotSupported = 3,
    kNotFound = 6,
    kFunctionNotFound = 13,
    kGpuIsLost = 15,
    kResetRequired = 16,
  };

  explicit Nvml(void* library) : library_(library) {}
  Nvml(const Nvml&) = delete;
  ~Nvml() { TryCall("nvmlShutdown"); }

  // Calls an NVML function and returns its result code. For calls that older drivers or some GPUs
  // do not support.
  template <typename... Arguments>
  int TryCall(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    return function != nullptr ? function(arguments...) : kFunctionNotFound;
  }

  // Calls an NVML function that must succeed.
  template <typename... Arguments>
  absl::Status Call(const char* name, Arguments... arguments) const {
    return Check(name, TryCall(name, arguments...));
  }

  absl::Status Check(const char* name, int result) const {
    if (result == kSuccess) return absl::OkStatus();
    const auto describe =
        reinterpret_cast<const char* (*)(int)>(dlsym(library_, "nvmlErrorString"));
    return absl::InternalError(
        absl::StrCat("NVML's ", name, " failed: ", describe != nullptr ? describe(result) : "",
                     " (", result, ")"));
  }

 private:
  void* library_;
};

// A GPU, or a MIG instance with the handle of its GPU.
struct NvidiaSlot {
  static constexpr unsigned kWholeGpu = 0xffffffff;

  v1::Device device;
  // Null if the GPU could not be queried. `problem` then says why.
  void* gpu = nullptr;
  std::string problem;
  unsigned instance = kWholeGpu;
};

// Returns a probe for these slots' faults. Defined in nvidia_faults.cc.
FaultProbe MakeNvidiaFaultProbe(const std::shared_ptr<const Nvml>& nvml,
                                std::vector<NvidiaSlot> slots);
// Returns a function for Gpus::check_services. Defined in nvidia_services.cc.
std::function<std::string()> MakeNvidiaServiceCheck(std::shared_ptr<const Nvml> nvml,
                                                    std::vector<NvidiaSlot> slots, fs::path root);

}  // namespace drover::agent

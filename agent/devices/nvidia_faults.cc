// Fatal errors of NVIDIA GPUs: the driver's events, and GPUs that no longer answer.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

#include "agent/devices/nvml.h"

namespace drover::agent {
namespace {

constexpr uint64_t kDoubleBitEcc = 0x2;
constexpr uint64_t kXid = 0x8;
// These are a program's own errors, or memory errors that the GPU has contained.
constexpr std::array<uint64_t, 9> kHarmlessXids = {13, 31, 43, 45, 63, 68, 92, 94, 109};

struct NvmlEvent {
  void* gpu;
  uint64_t type;
  uint64_t xid;
  unsigned instance;
  unsigned compute_instance;
};

class NvidiaWatch {
 public:
  NvidiaWatch(std::shared_ptr<const Nvml> nvml, std::vector<NvidiaSlot> slots)
      : nvml_(std::move(nvml)), slots_(std::move(slots)) {}
  NvidiaWatch(const NvidiaWatch&) = delete;
  ~NvidiaWatch() {
    if (events_ != nullptr) nvml_->Ask("nvmlEventSetFree", events_);
  }

  Faults Probe() {
    if (!std::exchange(subscribed_, true)) Subscribe();
    Faults faults;
    for (const NvidiaSlot& slot : slots_) {
      int state = 0;
      const int result = slot.gpu == nullptr
                             ? Nvml::kGpuIsLost
                             : nvml_->Ask("nvmlDeviceGetPerformanceState", slot.gpu, &state);
      if (result == Nvml::kGpuIsLost) faults[slot.device.uuid()] = kGpuGone;
      if (result == Nvml::kResetRequired) faults[slot.device.uuid()] = "the GPU needs a reset";
    }
    // A GPU in trouble may raise events without end.
    constexpr int kMostEvents = 1000;
    NvmlEvent event{};
    for (int i = 0; i < kMostEvents && events_ != nullptr &&
                    nvml_->Ask("nvmlEventSetWait_v2", events_, &event, 0U) == Nvml::kSuccess;
         ++i) {
      Blame(event, faults);
    }
    return faults;
  }

 private:
  void Subscribe() {
    nvml_->Ask("nvmlEventSetCreate", &events_);
    void* previous = nullptr;
    for (const NvidiaSlot& slot : slots_) {
      if (slot.gpu == nullptr || slot.gpu == std::exchange(previous, slot.gpu)) continue;
      uint64_t supported = 0;
      nvml_->Ask("nvmlDeviceGetSupportedEventTypes", slot.gpu, &supported);
      if (events_ == nullptr || (supported & kXid) == 0 ||
          nvml_->Ask("nvmlDeviceRegisterEvents", slot.gpu, supported & (kXid | kDoubleBitEcc),
                     events_) != Nvml::kSuccess) {
        spdlog::warn("GPU {} reports no errors, so only its loss will be noticed",
                     slot.device.index());
      }
    }
  }

  void Blame(const NvmlEvent& event, Faults& faults) const {
    if (event.type == kXid && std::ranges::count(kHarmlessXids, event.xid) > 0) return;
    for (const NvidiaSlot& slot : slots_) {
      const bool sibling = slot.instance != event.instance &&
                           slot.instance != NvidiaSlot::kWholeGpu &&
                           event.instance != NvidiaSlot::kWholeGpu;
      if (slot.gpu != event.gpu || sibling) continue;
      faults.emplace(slot.device.uuid(), event.type == kXid ? absl::StrCat("Xid ", event.xid)
                                                            : "an uncorrectable memory error");
    }
  }

  std::shared_ptr<const Nvml> nvml_;
  std::vector<NvidiaSlot> slots_;
  bool subscribed_ = false;
  void* events_ = nullptr;
};

}  // namespace

FaultProbe WatchNvidiaGpus(const std::shared_ptr<const Nvml>& nvml, std::vector<NvidiaSlot> slots) {
  return [watch = std::make_shared<NvidiaWatch>(nvml, std::move(slots))] { return watch->Probe(); };
}

}  // namespace drover::agent

// The part of NVML that the agent uses, driven by variables:
//
//   FAKE_NVML_GPUS    the number of GPUs. Pairs share NVLink, and fours a NUMA node.
//   FAKE_NVML_INIT    what initialisation returns
//   FAKE_NVML_MIG     the number of MIG instances of GPU 0
//   FAKE_NVML_FAULTS  a folder. The file lost-N makes GPU N vanish. The file xid-N, with an Xid
//                     and perhaps an instance in it, is one event. The file handle-N has what
//                     asking for that GPU returns, and fabric-0 the state of every GPU's fabric.
//
// As on real nodes, minor numbers differ from indexes, and MIG instances leave gaps.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace {

// A handle counts GPUs from 1, and a MIG instance adds a multiple of this.
constexpr uintptr_t kInstanceStride = 1000;

unsigned NumberFromEnvironment(const char* name) {
  const char* value = getenv(name);
  return value == nullptr ? 0 : strtoul(value, nullptr, 10);
}

unsigned IndexOf(void* handle) { return reinterpret_cast<uintptr_t>(handle) % kInstanceStride - 1; }
unsigned InstanceOf(void* handle) { return reinterpret_cast<uintptr_t>(handle) / kInstanceStride; }

std::filesystem::path FaultFile(const std::string& kind, unsigned index) {
  const char* folder = getenv("FAKE_NVML_FAULTS");
  return folder == nullptr ? "" : std::filesystem::path(folder) / (kind + std::to_string(index));
}

int LostStatus(unsigned index) {
  return std::filesystem::exists(FaultFile("lost-", index)) ? 15 : 0;
}

struct Event {
  void* handle;
  uint64_t type;
  uint64_t xid;
  unsigned instance;
  unsigned compute_instance;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, performance-no-int-to-ptr)
extern "C" {

int nvmlInit_v2() { return static_cast<int>(NumberFromEnvironment("FAKE_NVML_INIT")); }
int nvmlShutdown() { return 0; }
const char* nvmlErrorString(int /*result*/) { return "Driver/library version mismatch"; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = NumberFromEnvironment("FAKE_NVML_GPUS");
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** handle) {
  *handle = reinterpret_cast<void*>(uintptr_t{index} + 1);
  if (int result = 0; std::ifstream(FaultFile("handle-", index)) >> result) return result;
  return LostStatus(index);
}

int nvmlDeviceGetGpuFabricInfo(void* /*handle*/, uint8_t* info) {
  constexpr int kStateOffset = 24;
  int state = 0;
  if (!(std::ifstream(FaultFile("fabric-", 0)) >> state)) return 3;
  info[kStateOffset] = state;
  return 0;
}

int nvmlDeviceGetUUID(void* handle, char* uuid, unsigned length) {
  const unsigned instance = InstanceOf(handle);
  snprintf(uuid, length, "%s-%08u-1111-2222-3333-%012u", instance > 0 ? "MIG" : "GPU", instance,
           IndexOf(handle));
  return 0;
}

int nvmlDeviceGetName(void* handle, char* name, unsigned length) {
  snprintf(name, length, "Stand-in GPU 80GB%s", InstanceOf(handle) > 0 ? " MIG 1g.10gb" : "");
  return 0;
}

int nvmlDeviceGetMemoryInfo(void* handle, uint64_t* total_free_used) {
  total_free_used[0] = total_free_used[1] = uint64_t{InstanceOf(handle) > 0 ? 10U : 80U} << 30;
  total_free_used[2] = uint64_t{1} << 30;
  return 0;
}

int nvmlDeviceGetUtilizationRates(void* /*handle*/, unsigned* gpu_memory) {
  gpu_memory[0] = 75;
  gpu_memory[1] = 20;
  return 0;
}

int nvmlDeviceGetTemperature(void* /*handle*/, int /*sensor*/, unsigned* celsius) {
  *celsius = 61;
  return 0;
}

int nvmlDeviceGetMinorNumber(void* handle, unsigned* minor) {
  *minor = NumberFromEnvironment("FAKE_NVML_GPUS") - 1 - IndexOf(handle);
  return 0;
}

int nvmlDeviceGetMemoryAffinity(void* handle, unsigned /*words*/, uint64_t* nodes,
                                unsigned /*scope*/) {
  *nodes = uint64_t{1} << (IndexOf(handle) / 4);
  return 0;
}

int nvmlDeviceGetP2PStatus(void* one, void* other, int capability, int* status) {
  *status = capability == 2 && IndexOf(one) / 2 == IndexOf(other) / 2 ? 0 : 5;
  return 0;
}

int nvmlDeviceGetMigMode(void* handle, unsigned* current, unsigned* pending) {
  *current = *pending = IndexOf(handle) == 0 && NumberFromEnvironment("FAKE_NVML_MIG") > 0 ? 1 : 0;
  return 0;
}

int nvmlDeviceGetMaxMigDeviceCount(void* /*handle*/, unsigned* count) {
  *count = 7;
  return 0;
}

int nvmlDeviceGetMigDeviceHandleByIndex(void* gpu, unsigned place, void** handle) {
  *handle = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(gpu) + place * kInstanceStride);
  return place >= 1 && place <= NumberFromEnvironment("FAKE_NVML_MIG") ? 0 : 6;
}

int nvmlDeviceGetGpuInstanceId(void* handle, unsigned* id) {
  *id = InstanceOf(handle);
  return 0;
}

int nvmlDeviceGetComputeInstanceId(void* /*handle*/, unsigned* id) {
  *id = 0;
  return 0;
}

int nvmlDeviceGetPerformanceState(void* handle, int* /*state*/) {
  return LostStatus(IndexOf(handle));
}

int nvmlEventSetCreate(void** set) {
  *set = static_cast<void*>(set);
  return 0;
}

int nvmlDeviceGetSupportedEventTypes(void* /*handle*/, uint64_t* types) {
  *types = 0xff;
  return 0;
}

int nvmlDeviceRegisterEvents(void* /*handle*/, uint64_t /*types*/, void* /*set*/) { return 0; }

int nvmlEventSetWait_v2(void* /*set*/, Event* event, unsigned /*milliseconds*/) {
  for (unsigned index = 0; index < NumberFromEnvironment("FAKE_NVML_GPUS"); ++index) {
    std::ifstream file(FaultFile("xid-", index));
    *event = {reinterpret_cast<void*>(uintptr_t{index} + 1), 0x8};
    if (!(file >> event->xid)) continue;
    if (!(file >> event->instance)) event->instance = 0xffffffff;
    std::filesystem::remove(FaultFile("xid-", index));
    return 0;
  }
  return 10;
}
}
// NOLINTEND(readability-identifier-naming, performance-no-int-to-ptr)

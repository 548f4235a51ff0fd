// The part of NVML that the agent uses. FAKE_NVML_GPUS is the number of GPUs, and FAKE_NVML_INIT
// what initialisation returns. As on real nodes, minor numbers differ from indexes.

#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace {

unsigned Setting(const char* name) {
  const char* value = getenv(name);
  return value == nullptr ? 0 : strtoul(value, nullptr, 10);
}

unsigned IndexOf(void* handle) { return reinterpret_cast<uintptr_t>(handle) - 1; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, performance-no-int-to-ptr)
extern "C" {

int nvmlInit_v2() { return static_cast<int>(Setting("FAKE_NVML_INIT")); }
int nvmlShutdown() { return 0; }
const char* nvmlErrorString(int /*result*/) { return "Driver/library version mismatch"; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = Setting("FAKE_NVML_GPUS");
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** handle) {
  *handle = reinterpret_cast<void*>(uintptr_t{index} + 1);
  return 0;
}

int nvmlDeviceGetUUID(void* handle, char* uuid, unsigned length) {
  snprintf(uuid, length, "GPU-00000000-1111-2222-3333-%012u", IndexOf(handle));
  return 0;
}

int nvmlDeviceGetName(void* /*handle*/, char* name, unsigned length) {
  snprintf(name, length, "Stand-in GPU 80GB");
  return 0;
}

int nvmlDeviceGetMemoryInfo(void* /*handle*/, uint64_t* total_free_used) {
  total_free_used[0] = total_free_used[1] = uint64_t{80} << 30;
  total_free_used[2] = 0;
  return 0;
}

int nvmlDeviceGetMinorNumber(void* handle, unsigned* minor) {
  *minor = Setting("FAKE_NVML_GPUS") - 1 - IndexOf(handle);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming, performance-no-int-to-ptr)

#include "agent/runtime/cgroups.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <re2/re2.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "agent/runtime/device_filter.h"
#include "common/base/status.h"
#include "common/base/time.h"

namespace drover::agent {
namespace {

constexpr int64_t kCpuPeriodMicros = 100'000;

absl::Status Set(const fs::path& file, const absl::AlphaNum& value) {
  ASSIGN_OR_RETURN(const Fd control, Open(file, O_WRONLY));
  if (WriteAll(control.get(), value.Piece()).ok()) return absl::OkStatus();
  return ErrnoError("cannot write ", value, " to ", file.native());
}

// For files that exist only where the kernel accounts for swap.
absl::Status SetIfExists(const fs::path& file, const absl::AlphaNum& value) {
  return Exists(file) ? Set(file, value) : absl::OkStatus();
}

absl::Status LimitCpu(const fs::path& group, bool version2, int64_t millis) {
  const int64_t quota = millis * kCpuPeriodMicros / 1000;
  if (version2) return Set(group / "cpu.max", absl::StrCat(quota, " ", kCpuPeriodMicros));
  RETURN_IF_ERROR(Set(group / "cpu.cfs_period_us", kCpuPeriodMicros));
  return Set(group / "cpu.cfs_quota_us", quota);
}

absl::Status LimitMemory(const fs::path& group, bool version2, int64_t bytes) {
  RETURN_IF_ERROR(Set(group / (version2 ? "memory.max" : "memory.limit_in_bytes"), bytes));
  // Version 1 counts memory and swap together, and version 2 swap alone.
  return version2 ? SetIfExists(group / "memory.swap.max", 0)
                  : SetIfExists(group / "memory.memsw.limit_in_bytes", bytes);
}

absl::Status LimitDevices(const fs::path& group, bool version2, const std::vector<dev_t>& denied) {
  if (version2) return DenyDevices(group, denied);
  for (const dev_t device : denied) {
    RETURN_IF_ERROR(
        Set(group / "devices.deny", absl::StrCat("c ", major(device), ":", minor(device), " rwm")));
  }
  return absl::OkStatus();
}

void KillAndRemove(const fs::path& group) {
  const absl::Time deadline = SteadyNow() + absl::Minutes(1);
  while (rmdir(group.c_str()) != 0 && errno == EBUSY) {
    if (SteadyNow() > deadline)
      return spdlog::error("{} has processes that will not die", group.native());
    for (const absl::string_view line :
         absl::StrSplit(ReadFile(group / "cgroup.procs").value_or(""), '\n')) {
      if (pid_t pid = 0; absl::SimpleAtoi(line, &pid) && pid > 0) kill(pid, SIGKILL);
    }
    absl::SleepFor(absl::Milliseconds(2));
  }
}

}  // namespace

Cgroups::Cgroups(const std::string& mounts) {
  std::optional<Hierarchy> unified;
  for (const absl::string_view line : absl::StrSplit(mounts, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 4 || !fields[2].starts_with("cgroup") ||
        access(fields[1].c_str(), W_OK) != 0)
      continue;
    const Hierarchy hierarchy = {fields[1], fields[2] == "cgroup2"};
    if (hierarchy.version2) unified = hierarchy;
    for (const absl::string_view option : absl::StrSplit(fields[3], ',')) {
      if (option == "cpu") cpu_ = hierarchy;
      if (option == "memory") memory_ = hierarchy;
      if (option == "devices") devices_ = hierarchy;
      if (option == "pids") tracking_ = hierarchy;
    }
  }
  if (!unified) return;
  if (!tracking_) tracking_ = unified;
  if (!devices_ && geteuid() == 0) devices_ = unified;
  // This fails for a controller that the hierarchy lacks.
  const fs::path enabled = unified->root / "cgroup.subtree_control";
  if (!cpu_ && Set(enabled, "+cpu").ok()) cpu_ = unified;
  if (!memory_ && Set(enabled, "+memory").ok()) memory_ = unified;
}

std::vector<std::string> Cgroups::Unenforceable() const {
  std::vector<std::string> names;
  if (!cpu_) names.emplace_back("CPU");
  if (!memory_) names.emplace_back("memory");
  if (!devices_) names.emplace_back("device");
  return names;
}

absl::StatusOr<std::vector<std::string>> Cgroups::Create(const std::string& name,
                                                         const v1::Resources& resources,
                                                         const std::vector<dev_t>& denied) const {
  std::set<Hierarchy> joined;
  const auto enter = [&](const std::optional<Hierarchy>& hierarchy, bool wanted, auto limit) {
    if (!hierarchy || !wanted) return absl::OkStatus();
    const fs::path group = hierarchy->root / name;
    if (joined.insert(*hierarchy).second && mkdir(group.c_str(), 0755) != 0 && errno != EEXIST) {
      return ErrnoError("cannot create ", group.native());
    }
    return limit(group, hierarchy->version2);
  };
  RETURN_IF_ERROR(enter(tracking_, true, [](const fs::path&, bool) { return absl::OkStatus(); }));
  RETURN_IF_ERROR(
      enter(cpu_, resources.cpu_millis() > 0, [&](const fs::path& group, bool version2) {
        return LimitCpu(group, version2, resources.cpu_millis());
      }));
  RETURN_IF_ERROR(
      enter(memory_, resources.memory_bytes() > 0, [&](const fs::path& group, bool version2) {
        return LimitMemory(group, version2, resources.memory_bytes());
      }));
  RETURN_IF_ERROR(enter(devices_, !denied.empty(), [&](const fs::path& group, bool version2) {
    return LimitDevices(group, version2, denied);
  }));

  std::vector<std::string> options;
  for (const auto& [root, version2] : joined) {
    // Joining through `tasks` spares the global lock that `cgroup.procs` takes.
    options.emplace_back(version2 ? "--into" : "--join");
    options.push_back(version2 ? root / name : root / name / "tasks");
  }
  return options;
}

bool Cgroups::RanOutOfMemory(const std::string& name) const {
  static const RE2 kKilled(R"((?m)^oom_kill [1-9])");
  if (!memory_) return false;
  const fs::path events =
      memory_->root / name / (memory_->version2 ? "memory.events" : "memory.oom_control");
  return RE2::PartialMatch(ReadFile(events).value_or(""), kKilled);
}

void Cgroups::Destroy(const std::string& name) const {
  for (const auto* hierarchy : {&tracking_, &cpu_, &memory_, &devices_}) {
    if (*hierarchy) KillAndRemove((*hierarchy)->root / name);
  }
}

}  // namespace drover::agent

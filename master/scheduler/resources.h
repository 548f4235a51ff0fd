#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace drover::scheduler {

inline constexpr int64_t kWholeSlot = 1000;

// The names of the built-in resources, for Amounts and Resources::Of.
inline constexpr std::string_view kSlots = "slots";
inline constexpr std::string_view kCpus = "cpus";
inline constexpr std::string_view kMemory = "memory";
// The prefix of a port's resource name, such as "host port 80/tcp". Every node implicitly has one
// of each port.
inline constexpr std::string_view kHostPort = "host port ";

struct Resources {
  // A task needs whole slots, or a part of one.
  int64_t slot_millis = 0;
  int64_t cpu_millis = 0;
  int64_t memory_bytes = 0;
  // Tasks without slots take one of these each.
  int64_t aux = 0;
  // Countable things such as RDMA devices, in order of name and without zeros.
  std::vector<std::pair<std::string, int64_t>> named;

  int64_t Of(std::string_view name) const;
  void Add(const Resources& other, int64_t times = 1) {
    slot_millis += times * other.slot_millis;
    cpu_millis += times * other.cpu_millis;
    memory_bytes += times * other.memory_bytes;
    aux += times * other.aux;
    if (!other.named.empty()) AddNamed(other, times);
  }
  Resources Plus(const Resources& other, int64_t times = 1) const;
  // Whether there is enough for `need`. A negative amount matters only if `need` asks for some.
  bool Covers(const Resources& need) const;
  // The largest part of `total` that any one resource makes up.
  double DominantShare(const Resources& total) const;

  auto operator<=>(const Resources&) const = default;

 private:
  void AddNamed(const Resources& other, int64_t times);
};

// Amounts of some resources, by name and in the units of Resources. The others are not limited.
using Amounts = std::map<std::string, int64_t, std::less<>>;

// Formats an amount, such as "0.5 slots", "4 CPUs", "8 GiB of memory" or "2 rdma".
std::string Describe(std::string_view name, int64_t amount);

}  // namespace drover::scheduler

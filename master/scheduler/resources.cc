#include "master/scheduler/resources.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/base/quantity.h"

namespace drover::scheduler {

int64_t Resources::Of(std::string_view name) const {
  if (name == kSlots) return slot_millis;
  if (name == kCpus) return cpu_millis;
  if (name == kMemory) return memory_bytes;
  const auto found = std::ranges::find(named, name, &decltype(named)::value_type::first);
  return found == named.end() ? 0 : found->second;
}

void Resources::AddNamed(const Resources& other, int64_t times) {
  for (const auto& [name, amount] : other.named) {
    auto entry = std::ranges::lower_bound(named, name, {}, &decltype(named)::value_type::first);
    if (entry == named.end() || entry->first != name) entry = named.emplace(entry, name, 0);
    entry->second += times * amount;
    if (entry->second == 0) named.erase(entry);
  }
}

Resources Resources::Plus(const Resources& other, int64_t times) const {
  Resources sum = *this;
  sum.Add(other, times);
  return sum;
}

bool Resources::Covers(const Resources& need) const {
  const auto enough = [](int64_t have, int64_t want) { return want == 0 || have >= want; };
  return enough(slot_millis, need.slot_millis) && enough(cpu_millis, need.cpu_millis) &&
         enough(memory_bytes, need.memory_bytes) && enough(aux, need.aux) &&
         std::ranges::all_of(need.named, [&](const auto& entry) {
           return Of(entry.first) + (entry.first.starts_with(kHostPort) ? 1 : 0) >= entry.second;
         });
}

double Resources::DominantShare(const Resources& total) const {
  const auto part = [](int64_t amount, int64_t whole) {
    return amount > 0 && whole > 0 ? static_cast<double>(amount) / static_cast<double>(whole) : 0;
  };
  double share = std::max({part(slot_millis, total.slot_millis), part(cpu_millis, total.cpu_millis),
                           part(memory_bytes, total.memory_bytes), part(aux, total.aux)});
  for (const auto& [name, amount] : named) share = std::max(share, part(amount, total.Of(name)));
  return share;
}

std::string Describe(std::string_view name, int64_t amount) {
  if (name == kMemory) return FormatBytes(amount) + " of memory";
  if (name.starts_with(kHostPort)) return std::string(name);
  if (name != kSlots && name != kCpus) return absl::StrCat(amount, " ", std::string(name));
  return absl::StrCat(static_cast<double>(amount) / 1000, name == kSlots ? " slot" : " CPU",
                      amount == 1000 ? "" : "s");
}

}  // namespace drover::scheduler

#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <bitset>
#include <string>

namespace drover {

// When a cron is due.
//
// A schedule that names its hours fires once on a day when the clocks change: at the change if its
// time is skipped, and at the first occurrence if its time is repeated. A schedule that fires in
// every hour follows elapsed time instead.
class Schedule {
 public:
  // Parses five cron fields, or a descriptor such as "@daily" or "@every 90m", optionally after
  // "CRON_TZ=ZONE". An empty `zone` means UTC.
  static absl::StatusOr<Schedule> Parse(const std::string& text, const std::string& zone);

  // Returns the first firing time later than `after`, or the infinite future if there is none.
  absl::Time Next(absl::Time after) const;
  // Returns the last firing time in the interval (after, until], which must contain one.
  absl::Time Last(absl::Time after, absl::Time until) const;

 private:
  using Field = std::bitset<60>;

  bool HasDay(absl::CivilDay day) const;

  absl::TimeZone zone_;
  // The interval of an "@every" schedule. Zero for any other schedule.
  absl::Duration period_;
  Field minutes_;
  Field hours_;
  Field days_;
  Field months_;
  Field weekdays_;
  // Set if both the day of the month and the weekday are restricted. Then a day that matches either
  // field is due.
  bool either_day_ = false;
};

}  // namespace drover

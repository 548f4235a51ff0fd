#include "common/base/cron_schedule.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <map>

#include "common/base/status.h"
#include "common/base/text.h"

namespace drover {
namespace {

struct FieldKind {
  const char* name;
  int min;
  int max;
  // The values' names, three letters each, starting with that of `min`.
  absl::string_view words;
};

absl::StatusOr<int> FieldValue(const FieldKind& kind, const std::string& text) {
  int value = -1;
  const size_t word = text.size() == 3 ? kind.words.find(text) : absl::string_view::npos;
  if (word != absl::string_view::npos && word % 3 == 0)
    return kind.min + static_cast<int>(word / 3);
  if (absl::SimpleAtoi(text, &value) && value >= kind.min && value <= kind.max) return value;
  return Invalid("the ", kind.name, " must be from ", kind.min, " to ", kind.max, ", not ",
                 Quote(text));
}

absl::StatusOr<std::bitset<60>> ParseField(const FieldKind& kind, const std::string& text) {
  static const RE2 kRange(R"((?:[*?]|(\w+)(?:-(\w+))?)(?:/([1-9]\d{0,3}))?)");
  std::bitset<60> values;
  for (const absl::string_view part : absl::StrSplit(text, ',')) {
    std::string from;
    std::string to;
    std::string step;
    if (!RE2::FullMatch(absl::AsciiStrToLower(part), kRange, &from, &to, &step))
      return Invalid("the ", kind.name, " ", Quote(part),
                     " is not a number, a range or *, with or without a /step");
    int first = kind.min;
    int last = kind.max;
    if (!from.empty()) {
      ASSIGN_OR_RETURN(first, FieldValue(kind, from));
      if (step.empty()) last = first;
    }
    if (!to.empty()) {
      ASSIGN_OR_RETURN(last, FieldValue(kind, to));
    }
    if (first > last) return Invalid("the ", kind.name, " range ", Quote(part), " runs backwards");
    for (int value = first; value <= last; value += step.empty() ? 1 : std::stoi(step))
      values.set(value);
  }
  return values;
}

}  // namespace

absl::StatusOr<Schedule> Schedule::Parse(const std::string& text, const std::string& zone) {
  static const std::map<std::string, std::string> kDescriptors = {
      {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"}, {"@monthly", "0 0 1 * *"},
      {"@weekly", "0 0 * * 0"}, {"@daily", "0 0 * * *"},    {"@midnight", "0 0 * * *"},
      {"@hourly", "0 * * * *"}};
  std::vector<std::string> words =
      absl::StrSplit(text, absl::ByAnyChar(" \t\n"), absl::SkipEmpty());
  std::string zone_name = zone;
  if (!words.empty() && RE2::FullMatch(words[0], "(?:CRON_)?TZ=(.*)", &zone_name)) {
    if (!zone.empty()) return Invalid("the time zone is given twice");
    words.erase(words.begin());
  }
  Schedule schedule;
  // LoadTimeZone opens a file by this name, so the pattern rules out arbitrary paths.
  if (!zone_name.empty() && (!RE2::FullMatch(zone_name, R"([A-Z][\w+-]*(/[\w+-]+)*)") ||
                             !absl::LoadTimeZone(zone_name, &schedule.zone_)))
    return Invalid(Quote(zone_name), " is not a time zone such as Europe/Paris");

  if (words.size() == 2 && words[0] == "@every") {
    if (!absl::ParseDuration(words[1], &schedule.period_) || schedule.period_ < absl::Seconds(1) ||
        schedule.period_ > absl::Hours(1e6))
      return Invalid("@every needs a duration from 1s, such as 90m");
    return schedule;
  }
  if (words.size() == 1 && kDescriptors.contains(words[0]))
    words = absl::StrSplit(kDescriptors.at(words[0]), ' ');
  if (words.size() != 5)
    return Invalid(Quote(text),
                   " is neither five fields (minute, hour, day, month, weekday) nor a descriptor "
                   "such as @daily");
  ASSIGN_OR_RETURN(schedule.minutes_, ParseField({"minute", 0, 59}, words[0]));
  ASSIGN_OR_RETURN(schedule.hours_, ParseField({"hour", 0, 23}, words[1]));
  ASSIGN_OR_RETURN(schedule.days_, ParseField({"day", 1, 31}, words[2]));
  ASSIGN_OR_RETURN(schedule.months_,
                   ParseField({"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"}, words[3]));
  ASSIGN_OR_RETURN(schedule.weekdays_, ParseField({"weekday", 0, 6, "sunmontuewedthufrisat"},
                                                  words[4] == "7" ? "0" : words[4]));
  const auto restricted = [](const std::string& field) {
    return !RE2::PartialMatch(field, "(^|,)[*?](/1)?(,|$)");
  };
  schedule.either_day_ = restricted(words[2]) && restricted(words[4]);
  if (schedule.Next(absl::UnixEpoch()) == absl::InfiniteFuture())
    return Invalid(Quote(text), " is never due");
  return schedule;
}

bool Schedule::HasDay(absl::CivilDay day) const {
  const bool by_date = days_[day.day()];
  const bool by_weekday = weekdays_[(static_cast<int>(absl::GetWeekday(day)) + 1) % 7];
  return months_[day.month()] && (either_day_ ? by_date || by_weekday : by_date && by_weekday);
}

absl::Time Schedule::Next(absl::Time after) const {
  if (period_ != absl::ZeroDuration()) return after + period_;
  // The longest wait is for a 29th of February across the turn of a century.
  constexpr int kMaxWaitDays = 8 * 366;
  const bool every_hour = hours_.count() == 24;
  absl::Time next = absl::InfiniteFuture();
  const absl::CivilDay today = absl::ToCivilDay(after, zone_);
  for (absl::CivilDay day = today; next == absl::InfiniteFuture() && day <= today + kMaxWaitDays;
       ++day) {
    for (int minute = 0; minute < 24 * 60 && HasDay(day); ++minute) {
      if (!hours_[minute / 60] || !minutes_[minute % 60]) continue;
      const absl::TimeZone::TimeInfo info = zone_.At(absl::CivilMinute(day) + minute);
      const bool skipped = info.kind == absl::TimeZone::TimeInfo::SKIPPED;
      if (skipped && every_hour) continue;
      const absl::Time first = skipped ? info.trans : info.pre;
      for (const absl::Time time : {first, every_hour ? info.post : first}) {
        if (time > after) next = std::min(next, time);
      }
    }
  }
  return next;
}

absl::Time Schedule::Last(absl::Time after, absl::Time until) const {
  if (period_ != absl::ZeroDuration()) return after + absl::Floor(until - after, period_);
  absl::Duration window = absl::Minutes(1);
  while (Next(std::max(after, until - window)) > until) window *= 2;
  absl::Time last = Next(std::max(after, until - window));
  for (absl::Time next = Next(last); next <= until; next = Next(next)) last = next;
  return last;
}

}  // namespace drover

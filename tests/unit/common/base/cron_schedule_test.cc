#include "common/base/cron_schedule.h"

#include "common/base/status.h"
#include "tests/support/catch.h"

namespace drover {
namespace {

// Returns the three firing times after `from`, a time in 2027, as month, day and time in UTC.
std::string NextThree(const std::string& text, const std::string& zone, const std::string& from) {
  const Schedule schedule = Schedule::Parse(text, zone).value();
  absl::Time start;
  REQUIRE(absl::ParseTime("%Y-%m-%d %H:%M", "2027-" + from, &start, nullptr));
  std::string times;
  absl::Time time = start;
  for (int i = 0; i < 3; ++i) {
    time = schedule.Next(time);
    CHECK(schedule.Last(start, time + absl::Seconds(59)) == time);
    times += absl::FormatTime(i == 0 ? "%m-%d %H:%M" : ", %m-%d %H:%M", time, absl::UTCTimeZone());
  }
  return times;
}

TEST_CASE("a schedule has ranges, steps, names and descriptors", "[common/base]") {
  const auto [text, times] = GENERATE(table<std::string, std::string>(
      {{"*/20 * * * *", "01-01 00:20, 01-01 00:40, 01-01 01:00"},
       {"5,10-20/10 3 * * ?", "01-01 03:05, 01-01 03:10, 01-01 03:20"},
       {"0 0 31 * *", "01-31 00:00, 03-31 00:00, 05-31 00:00"},
       {"0 9 * FEB mon-tue", "02-01 09:00, 02-02 09:00, 02-08 09:00"},
       {"0 0 5 * 7", "01-03 00:00, 01-05 00:00, 01-10 00:00"},
       {"@weekly", "01-03 00:00, 01-10 00:00, 01-17 00:00"},
       {"@every 1h30m", "01-01 01:30, 01-01 03:00, 01-01 04:30"},
       {"CRON_TZ=Asia/Kolkata @daily", "01-01 18:30, 01-02 18:30, 01-03 18:30"}}));
  CHECK(NextThree(text, "", "01-01 00:00") == times);
}

TEST_CASE("a daily schedule fires once on the days when the clocks change", "[common/base]") {
  const std::string zone = "America/New_York";
  CHECK(NextThree("30 2 * * *", zone, "03-13 00:00") == "03-13 07:30, 03-14 07:00, 03-15 06:30");
  CHECK(NextThree("30 1 * * *", zone, "11-06 00:00") == "11-06 05:30, 11-07 05:30, 11-08 06:30");
  CHECK(NextThree("30 * * * *", zone, "11-07 05:00") == "11-07 05:30, 11-07 06:30, 11-07 07:30");
  CHECK(NextThree("30 * * * *", zone, "03-14 06:00") == "03-14 06:30, 03-14 07:30, 03-14 08:30");
}

TEST_CASE("a bad schedule is refused with its cause", "[common/base]") {
  const auto [text, zone, error] = GENERATE(table<std::string, std::string, std::string>(
      {{"* * * *", "", "five fields"},
       {"60 * * * *", "", "the minute must be from 0 to 59"},
       {"*/0 * * * *", "", "is not a number, a range or *"},
       {"0 5-3 * * *", "", "runs backwards"},
       {"0 0 30 2 *", "", "is never due"},
       {"@every 1ms", "", "from 1s"},
       {"@daily", "../etc/passwd", "is not a time zone"},
       {"TZ=UTC @daily", "UTC", "given twice"}}));
  CHECK_THAT(MessageOf(Schedule::Parse(text, zone).status()), ContainsSubstring(error));
}

}  // namespace
}  // namespace drover

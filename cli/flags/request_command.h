#pragma once

#include <string>
#include <vector>

#include "cli/commands/access.h"
#include "cli/flags/command_line.h"
#include "common/base/text.h"

namespace drover::cli {

// A command whose flags fill in one request.
template <typename Request>
class RequestCommand {
 public:
  RequestCommand(CommandLine& line, CLI::App& group, const char* name, const char* help)
      : request_(line.NewValue<Request>()),
        command_(line.Add(group, name, help,
                          [&line, &request = request_] { return Send(line.globals, request); })) {}

  // `set` takes the request and a Value.
  template <typename Value, typename Set>
  CLI::Option* Option(const char* name, const char* help, Set set) {
    return command_.add_option_function<Value>(
        name, [&request = request_, set](const Value& value) { set(request, value); }, help);
  }
  // Declares an option that sets the request's string or repeated string `field`.
  CLI::Option* Text(const char* name, const char* field, const char* help) {
    const auto* found = Request::descriptor()->FindFieldByName(field);
    if (!found->is_repeated()) {
      return Option<std::string>(name, help, [found](Request& request, const std::string& text) {
        Request::GetReflection()->SetString(&request, found, ToText(text));
      });
    }
    return Option<Words>(name, help,
                         [found](Request& request, const Words& words) {
                           for (const std::string& word : words)
                             Request::GetReflection()->AddString(&request, found, ToText(word));
                         })
        ->delimiter(',')
        ->allow_extra_args(false);
  }
  CLI::App& command() { return command_; }

  void Switch(const char* name, const char* field, const char* help) {
    command_.add_flag_function(
        name,
        [&request = request_, field](int64_t count) {
          Request::GetReflection()->SetBool(&request, Request::descriptor()->FindFieldByName(field),
                                            count > 0);
        },
        help);
  }
  Request& request() { return request_; }

  using Words = std::vector<std::string>;

 private:
  Request& request_;
  CLI::App& command_;
};

template <typename Value>
Value ValueOrThrow(const absl::StatusOr<Value>& value) {
  if (!value.ok()) throw CLI::ValidationError(std::string(value.status().message()));
  return *value;
}

}  // namespace drover::cli

#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "drover/v1/container.pb.h"

namespace drover {

// Hyperparameters as users see them: by names with dots, and as {{NAME}} in commands.

using FlatHparams = std::map<std::string, nlohmann::json>;

// Returns the leaves of a JSON object, with nested names joined by dots. With `with_groups`, the
// objects on the way are included too.
FlatHparams FlattenHparams(const std::string& json, bool with_groups = false);

// Reads a value as typed on a command line: a JSON number, boolean, null or quoted string, and
// otherwise the text itself.
nlohmann::json ParseHparamValue(const std::string& text);

// Returns a string as it is, and any other value as JSON.
std::string FormatHparamValue(const nlohmann::json& value);

// Returns each NAME of a {{NAME}} in `text`.
std::set<std::string> PlaceholdersIn(const std::string& text);

// Replaces each {{NAME}} that names one of `values` in the container's command and variables. No
// shell ever reads a value: in a script, one with special characters is replaced by a variable.
void SubstituteHparams(const FlatHparams& values, v1::Container& container);

// Returns what the user asked to run.
std::vector<std::string> UserCommandOf(const v1::Container& container);

// Keeps the command as the user's, before a launcher or a hook is put into it.
void RememberUserCommand(v1::Container& container);

// Returns the settings that a command has as "--lr 0.1", "--lr=0.1" or "lr=0.1".
FlatHparams FlagsOf(const v1::Container& container);

}  // namespace drover

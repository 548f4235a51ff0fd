// drover delete, and objects in the other commands.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <iostream>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands/shared.h"
#include "cli/output/json_output.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/config/yaml.h"
#include "common/model/object_key.h"

namespace drover::cli {
namespace {

absl::StatusOr<v1::Object> GetObject(Client& client, const std::string& key) {
  v1::GetObjectRequest request;
  request.set_key(key);
  return client.Call(&Client::Stub::GetObject, request);
}

std::string Summarize(const v1::Object& object) {
  if (object.has_job()) return Reference(JobId{object.job().job_id()}).ToString();
  if (object.has_claim()) return object.claim().host_path();
  if (object.has_priority_class())
    return absl::StrCat("value ", object.priority_class().value(), ", priority ",
                        object.priority_class().priority());
  if (object.has_cron()) {
    const v1::CronStatus& status = object.cron_status();
    return absl::StrCat(object.cron().schedule(), ", ",
                        status.has_next_time()      ? "next " + LocalTime(status.next_time())
                        : object.cron().suspended() ? "paused"
                                                    : "ended");
  }
  std::set<std::string> keys;
  for (const auto& entry : object.entries().values()) keys.insert(entry.first);
  return absl::StrJoin(keys, ", ");
}

absl::Status DeleteOne(Client& client, const std::string& name) {
  const absl::StatusOr<Reference> reference = Reference::Parse(name);
  if (!reference.ok()) {
    v1::DeleteObjectRequest request;
    request.set_key(name);
    return client.Call(&Client::Stub::DeleteObject, request).status();
  }
  if (reference->is_job()) {
    v1::DeleteJobRequest request;
    request.set_id(reference->id);
    return client.Call(&Client::Stub::DeleteJob, request).status();
  }
  v1::DeleteExperimentRequest request;
  request.set_id(reference->id);
  return client.Call(&Client::Stub::DeleteExperiment, request).status();
}

}  // namespace

std::vector<std::string> ObjectRow(const v1::Object& object) {
  return {object.key(), object.owner(), LocalTime(object.create_time()), Summarize(object)};
}

Outcome ShowObject(const Globals& globals, Client& client, const std::string& key) {
  ASSIGN_OR_RETURN(const v1::Object object, GetObject(client, key));
  if (globals.json()) {
    PrintJson(ToJson(object));
    return 0;
  }
  Table table;
  table.Add({"Object", object.key()});
  table.Add({"Owner", object.owner()});
  table.Add({"Created", LocalTime(object.create_time())});
  if (!object.has_runtime_json()) table.Add({"Content", Summarize(object)});
  if (!object.used_by().empty()) table.Add({"Used by", absl::StrJoin(object.used_by(), ", ")});
  if (!object.cron_status().skipped().empty())
    table.Add({"Skipped", object.cron_status().skipped()});
  for (const v1::Firing& firing : object.cron_status().firings()) {
    table.Add({Reference(JobId{firing.job_id()}).ToString(),
               firing.key() + ", " +
                   (IsFinished(firing.outcome()) ? PhaseName(firing.outcome()) : "live")});
  }
  table.Print(std::cout, globals.csv());
  if (object.has_runtime_json() && !globals.csv())
    std::cout << '\n' << ToYaml(Json::parse(object.runtime_json()));
  return 0;
}

absl::Status CheckReference(const std::string& text) {
  return ObjectKey::Parse(text).ok() ? absl::OkStatus() : Reference::Parse(text).status();
}

absl::StatusOr<std::string> ResolveName(Client& client, const std::string& text) {
  RETURN_IF_ERROR(CheckReference(text));
  if (Reference::Parse(text).ok()) return text;
  ASSIGN_OR_RETURN(const v1::Object object, GetObject(client, text));
  return object.has_job() ? Summarize(object) : text;
}

absl::Status CheckReferenceOrArray(const std::string& text) {
  return text.starts_with("array/") ? ParseArrayReference(text).status() : CheckReference(text);
}

absl::StatusOr<std::vector<std::string>> ExpandArrays(Client& client,
                                                      const std::vector<std::string>& texts) {
  std::vector<std::string> expanded;
  for (const std::string& text : texts) {
    if (!text.starts_with("array/")) {
      expanded.push_back(text);
      continue;
    }
    v1::ListJobsRequest request;
    request.set_array(ToText(text));
    const size_t before = expanded.size();
    RETURN_IF_ERROR(
        client.ForEachPage(&Client::Stub::ListJobs, request, [&](const v1::ListJobsResponse& page) {
          for (const v1::Job& job : page.jobs())
            expanded.push_back(Reference(JobId{job.id()}).ToString());
        }));
    if (expanded.size() == before) return absl::NotFoundError("there is no " + text);
  }
  return expanded;
}

absl::Status ResolveDependencies(Client& client,
                                 google::protobuf::RepeatedPtrField<std::string>& after) {
  for (const std::string& text : std::exchange(after, {})) {
    const size_t kind_length = text.find(':') + 1;
    std::string target = text.substr(kind_length);
    if (ObjectKey::Parse(target).ok()) {
      ASSIGN_OR_RETURN(target, ResolveName(client, target));
    }
    *after.Add() = text.substr(0, kind_length) + target;
  }
  return absl::OkStatus();
}

absl::StatusOr<Target> FindTarget(const Globals& globals, const std::string& text) {
  RETURN_IF_ERROR(CheckReference(text));
  ASSIGN_OR_RETURN(std::unique_ptr<Client> client, Client::Find(globals));
  ASSIGN_OR_RETURN(const std::string resolved, ResolveName(*client, text));
  ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(resolved));
  return Target{reference, std::move(client)};
}

Outcome Delete(const Globals& globals, const std::vector<std::string>& arguments) {
  for (const std::string& name : arguments) RETURN_IF_ERROR(CheckReferenceOrArray(name));
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ExpandArrays(*client, arguments));
  // Like rm, go on with the other names after a failure.
  int code = 0;
  for (const std::string& name : names) {
    if (const absl::Status deleted = DeleteOne(*client, name); !deleted.ok()) {
      if (names.size() == 1 || absl::IsUnavailable(deleted)) return deleted;
      std::cerr << "drover: " << Printable(name)
                << " was not deleted: " << Printable(MessageOf(deleted)) << '\n';
      code = 1;
    }
  }
  return code;
}

}  // namespace drover::cli

// drover apply and drover validate.

#include <algorithm>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/client/context.h"
#include "cli/client/git.h"
#include "cli/commands/arguments.h"
#include "cli/commands/shared.h"
#include "cli/output/json_output.h"
#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "master/formats/documents.h"

namespace drover::cli {
namespace {

// Reads and validates a file. If it has errors, prints them unchanged on standard error and returns
// nullopt.
std::optional<std::string> ReadValidFile(const std::string& name, bool show_warnings) {
  absl::StatusOr<std::string> text =
      ReadFile(name == "-" ? "/dev/stdin" : name, limits::kFileBytes);
  Diagnostics diagnostics;
  if (text.ok()) formats::ReadDocuments(*text, name, diagnostics);
  const absl::Status status = text.ok() ? diagnostics.status() : text.status();
  if (show_warnings || !status.ok()) PrintWarnings(diagnostics.warnings());
  if (status.ok()) return *std::move(text);
  std::cerr << status.message() << '\n';
  return std::nullopt;
}

}  // namespace

absl::StatusOr<UploadedContext> UploadContext(Client& client, const std::string& folder,
                                              const std::string& command) {
  if (folder.empty()) return UploadedContext();
  ASSIGN_OR_RETURN(const PackedContext packed, PackContext(folder, command));
  std::cerr << "drover: " << Printable(DescribeContext(folder, packed)) << '\n';
  PrintWarnings(packed.warnings);
  const std::string& archive = packed.archive;
  v1::UploadContextResponse response;
  RETURN_IF_ERROR(
      client.Retry(/*streaming=*/true, [&](Client::Stub& stub, grpc::ClientContext& context) {
        const auto writer = stub.UploadContext(&context, &response);
        v1::Chunk chunk;
        for (size_t sent = 0; sent < archive.size(); sent += limits::kChunkBytes) {
          chunk.set_data(archive.substr(sent, limits::kChunkBytes));
          if (!writer->Write(chunk)) break;
        }
        writer->WritesDone();
        return FromGrpc(writer->Finish());
      }));
  return UploadedContext{response.digest(), ReadProvenance(folder, packed.left_out)};
}

void PrintReferences(const Globals& globals, const v1::SubmitResponse& response) {
  if (globals.json()) return PrintJson(ToJson(response)["references"]);
  for (const std::string& reference : response.references()) std::cout << reference << '\n';
  std::cout.flush();
}

Outcome Apply(const Globals& globals, const ApplyOptions& options) {
  // The master reads the file again, and returns the warnings with its own.
  std::optional<std::string> text = ReadValidFile(options.file, /*show_warnings=*/false);
  return text ? ApplyText(globals, options, *std::move(text)) : 1;
}

Outcome ApplyText(const Globals& globals, const ApplyOptions& options, std::string content) {
  ASSIGN_OR_RETURN(v1::ApplyRequest request, ParseScheduling(options.scheduling, options.context));
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  RETURN_IF_ERROR(ResolveDependencies(*client, *request.mutable_after()));
  request.set_file_name(ToText(options.file));
  request.set_content(std::move(content));
  request.set_workspace(ToText(options.workspace));
  request.set_dry_run(options.dry_run);
  request.set_paused(options.paused);
  request.set_determined(options.determined);
  request.set_idempotency_key(RandomHex(16));
  ASSIGN_OR_RETURN(
      const UploadedContext context,
      UploadContext(*client, options.dry_run ? "" : options.context, request.content()));
  context.AddTo(request);
  ASSIGN_OR_RETURN(const v1::SubmitResponse response, client->Call(&Client::Stub::Apply, request));
  PrintWarnings(response.warnings());
  if (options.dry_run) {
    globals.json() ? PrintJson(ToJson(response)["jobs"])
                   : void(std::for_each(response.jobs().begin(), response.jobs().end(), PrintSpec));
    return 0;
  }
  PrintReferences(globals, response);
  if (!options.follow) return 0;
  return Await(*client, {.references = {response.references().begin(), response.references().end()},
                         .progress = !globals.json()});
}

Outcome Validate(const std::vector<std::string>& files) {
  int code = 0;
  for (const std::string& file : files) {
    if (!ReadValidFile(file, /*show_warnings=*/true)) code = 1;
  }
  return code;
}

}  // namespace drover::cli

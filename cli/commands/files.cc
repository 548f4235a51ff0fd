// drover ls and drover cp.

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <iostream>
#include <optional>
#include <string>
#include <utility>

#include "cli/commands/shared.h"
#include "cli/output/json_output.h"
#include "common/base/digest.h"
#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/os/archive.h"

namespace drover::cli {
namespace {

constexpr int kMaxLinks = 8;

constexpr char kStandardOutput[] = "/dev/stdout";

struct RemotePath {
  Target target;
  // Without a slash at either end.
  fs::path path;
  // The folder's contents are meant, and not the folder: the path ends in "/.", or is the top.
  bool contents;
};

absl::StatusOr<RemotePath> ParseSource(const Globals& globals, const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
  if (!CheckReference(parts.first).ok())
    return Invalid(Quote(text), " is not like job/12, job/12:out/model.pt or experiment/3:out");
  ASSIGN_OR_RETURN(Target target, FindTarget(globals, parts.first));
  fs::path path =
      (fs::path(ToText(parts.second)).relative_path() / "").lexically_normal().parent_path();
  if (path == ".") path.clear();
  return RemotePath{std::move(target), path, path.empty() || parts.second.ends_with("/.")};
}

// Puts the entries of a download where `cp -r` would.
class Copier : public TreeSink {
 public:
  Copier(const RemotePath& source, fs::path destination)
      : source_(source),
        source_name_(source.path.filename()),
        destination_(std::move(destination)) {}

  absl::StatusOr<bool> Add(const TreeEntry& source_entry) override {
    if (!IsWithin(source_entry.path, source_.path.native()))
      return Invalid("the master sent ", Quote(source_entry.path));
    if (source_entry.path == source_.path.native() && !source_entry.target.empty()) {
      link_ = source_entry.target;
      return false;
    }
    // Like cp, write through an existing destination, even a link, a pipe or a device.
    if (std::error_code error;
        source_entry.is_file() && source_entry.path == source_.path.native() &&
        fs::exists(destination_, error) && !fs::is_directory(destination_, error)) {
      const bool is_stdout = destination_ == kStandardOutput;
      // A download that is retried starts again, and a stream cannot be rewound.
      if (has_written_ && (is_stdout || !fs::is_regular_file(destination_, error)))
        return absl::DataLossError("the download broke off, and " + destination_.native() +
                                   " has only its beginning");
      // Opening standard output anew would truncate a file that it appends to.
      ASSIGN_OR_RETURN(file_, is_stdout ? Fd(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0))
                                        : Open(destination_, O_WRONLY | O_TRUNC));
      return true;
    }
    if (!writer_)
      RETURN_IF_ERROR(
          Begin(source_entry.is_folder() || source_entry.path != source_.path.native()));
    TreeEntry entry = source_entry;
    const fs::path within = fs::path(source_entry.path).lexically_relative(source_.path);
    entry.path = within == "." ? name_ : name_ / within;
    return entry.path.empty() ? true : writer_->Add(entry);
  }

  absl::Status Write(absl::string_view data) override {
    has_written_ = has_written_ || file_.valid();
    return file_.valid() ? WriteAll(file_.get(), data) : writer_->Write(data);
  }

  // If the source turned out to be a link, returns its target. Nothing has been copied in that
  // case.
  std::string TakeLink() { return std::exchange(link_, {}); }
  bool has_begun() const { return writer_ || file_.valid(); }

 private:
  absl::Status Begin(bool is_folder) {
    std::error_code error;
    fs::path folder = destination_;
    if (fs::is_directory(destination_, error)) {
      if (!source_.contents) name_ = source_name_;
    } else if (is_folder) {
      if (mkdir(destination_.c_str(), 0777) != 0)
        return ErrnoError("cannot create ", destination_.native());
    } else {
      folder = fs::absolute(destination_).parent_path();
      name_ = destination_.filename();
    }
    ASSIGN_OR_RETURN(folder_, Open(folder, O_RDONLY | O_DIRECTORY));
    writer_.emplace(folder_, FolderWriter::Options());
    return absl::OkStatus();
  }

  const RemotePath& source_;
  // The source's name as the user gave it, before any link was followed.
  const fs::path source_name_;
  const fs::path destination_;
  std::string link_;
  // The source's name inside `folder_`. If empty, the source's contents go into `folder_` itself.
  fs::path name_;
  Fd folder_;
  Fd file_;
  bool has_written_ = false;
  std::optional<FolderWriter> writer_;
};

}  // namespace

absl::Status ReceiveTar(grpc::ClientContext& context, grpc::ClientReader<v1::Chunk>& reader,
                        TreeSink& sink) {
  v1::Chunk chunk;
  bool ended = false;
  absl::Status unpacked = WalkTar(
      [&]() -> absl::StatusOr<absl::string_view> {
        ended = ended || !reader.Read(&chunk);
        return ended ? absl::string_view() : chunk.data();
      },
      sink);
  if (!unpacked.ok() && !ended) {
    context.TryCancel();
    return unpacked;
  }
  while (!ended && reader.Read(&chunk)) {
  }
  RETURN_IF_ERROR(FromGrpc(reader.Finish()));
  return unpacked;
}

absl::Status DownloadToNewFolder(Client& client, const std::string& folder,
                                 const std::function<std::unique_ptr<grpc::ClientReader<v1::Chunk>>(
                                     Client::Stub&, grpc::ClientContext&)>& open) {
  std::error_code error;
  if (Exists(folder) && !(fs::is_directory(folder, error) && fs::is_empty(folder, error)))
    return absl::AlreadyExistsError(folder + " exists, and is not an empty folder");
  const fs::path target = (fs::absolute(folder) / "").lexically_normal().parent_path();
  const fs::path staging = target.native() + ".part-" + RandomHex(4);
  const absl::Cleanup clean_up = [&] { RemoveTree(staging).IgnoreError(); };
  RETURN_IF_ERROR(
      client.Retry(/*streaming=*/true, [&](Client::Stub& stub, grpc::ClientContext& context) {
        RETURN_IF_ERROR(RemoveTree(staging));
        RETURN_IF_ERROR(CreateFolders(staging));
        ASSIGN_OR_RETURN(const Fd top, Open(staging, O_RDONLY | O_DIRECTORY));
        FolderWriter writer(top, {});
        return ReceiveTar(context, *open(stub, context), writer);
      }));
  return rename(staging.c_str(), target.c_str()) == 0 ? absl::OkStatus()
                                                      : ErrnoError("cannot create ", folder);
}

Outcome ListFiles(const Globals& globals, const std::string& source, bool recursive) {
  ASSIGN_OR_RETURN(const RemotePath remote, ParseSource(globals, source));
  v1::ListFilesRequest request;
  request.set_reference(remote.target.reference.ToString());
  request.set_path(remote.path);
  request.set_recursive(recursive);
  v1::ListFilesResponse listing;
  RETURN_IF_ERROR(remote.target.client->Retry(
      /*streaming=*/true, [&](Client::Stub& stub, grpc::ClientContext& context) {
        listing.Clear();
        const auto reader = stub.ListFiles(&context, request);
        for (v1::ListFilesResponse page; reader->Read(&page);) listing.MergeFrom(page);
        return FromGrpc(reader->Finish());
      }));
  std::sort(listing.mutable_files()->pointer_begin(), listing.mutable_files()->pointer_end(),
            [](const v1::FileInfo* a, const v1::FileInfo* b) { return a->path() < b->path(); });
  for (const std::string& warning : listing.warnings())
    std::cerr << "warning: " << Printable(warning) << '\n';
  if (globals.json()) {
    PrintJson(ToJson(listing)["files"]);
    return 0;
  }
  Table table;
  table.Add({"SIZE", "MODIFIED", "PATH"});
  for (const v1::FileInfo& file : listing.files()) {
    table.Add({file.type() != "file" ? ""
               : globals.csv()       ? absl::StrCat(file.size())
                                     : FormatBytes(file.size()),
               LocalTime(file.modify_time()),
               file.path() + (file.type() == "folder" ? "/"
                              : file.type() == "link" ? " -> " + file.target()
                                                      : "")});
  }
  if (!listing.files().empty() || globals.csv()) table.Print(std::cout, globals.csv());
  return 0;
}

Outcome CopyFiles(const Globals& globals, const std::string& source,
                  const std::string& destination) {
  if (destination.empty()) return Invalid("the destination is empty");
  ASSIGN_OR_RETURN(RemotePath remote, ParseSource(globals, source));
  v1::DownloadFilesRequest request;
  request.set_reference(remote.target.reference.ToString());
  Copier copier(remote, destination == "-" ? kStandardOutput : destination);
  for (int links = 0; links <= kMaxLinks; ++links) {
    request.set_path(remote.path);
    RETURN_IF_ERROR(remote.target.client->Retry(
        /*streaming=*/true, [&](Client::Stub& stub, grpc::ClientContext& context) {
          return ReceiveTar(context, *stub.DownloadFiles(&context, request), copier);
        }));
    if (copier.has_begun()) return 0;
    const fs::path link = copier.TakeLink();
    if (link.empty())
      return absl::NotFoundError(
          request.reference() +
          " has no files that you may read, or they are on a node that is away");
    const fs::path next = (remote.path.parent_path() / link / "").lexically_normal().parent_path();
    if (next.empty() || next.is_absolute() || *next.begin() == "..")
      return Invalid(Quote(remote.path.native()), " is a link to ", Quote(link.native()),
                     ", which is not among the job's files");
    remote.path = next;
  }
  return Invalid(Quote(source), " leads through more than ", kMaxLinks, " links");
}

}  // namespace drover::cli

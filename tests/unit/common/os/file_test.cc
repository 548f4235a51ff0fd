#include <sys/stat.h>

#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/os/archive.h"
#include "tests/support/catch.h"
#include "tests/support/scratch.h"

namespace drover {
namespace {

absl::StatusOr<std::string> Packed(const Fd& folder, const PackOptions& options = {}) {
  std::string archive;
  RETURN_IF_ERROR(Pack(folder, options, [&](absl::string_view data) {
    absl::StrAppend(&archive, data);
    return absl::OkStatus();
  }));
  return archive;
}

absl::Status UnpackAll(absl::string_view archive, const Fd& folder) {
  return Unpack([&] { return std::exchange(archive, {}); }, folder, {});
}

TEST_CASE("an archive keeps files, modes, odd names and links, without following them",
          "[common/os]") {
  const test::Scratch scratch;
  const std::string odd = "in/naïve \xFF name/" + std::string(200, 'x');
  scratch.Write(odd, std::string(700'000, 'a'));
  scratch.Write("in/run.sh", "echo");
  scratch.Write("secret", "hidden");
  chmod((scratch / "in/run.sh").c_str(), 0755);
  fs::create_symlink(scratch / "secret", scratch / "in/link");

  const std::string archive = Packed(scratch.Folder("in"), {.gzip = GENERATE(true, false)}).value();
  REQUIRE(UnpackAll(archive, scratch.Folder("out/in")) == absl::OkStatus());
  CHECK(ReadFile(scratch / "out" / odd).value().size() == 700'000);
  CHECK(access((scratch / "out/in/run.sh").c_str(), X_OK) == 0);
  CHECK(fs::read_symlink(scratch / "out/in/link") == scratch / "secret");
  CHECK(archive.find("hidden") == std::string::npos);
  CHECK_FALSE(UnpackAll(archive.substr(0, archive.size() / 2), scratch.Folder("cut")).ok());
}

TEST_CASE("unpacking does not write through a link that is already there", "[common/os]") {
  const test::Scratch scratch;
  scratch.Write("in/sub/file", "new");
  scratch.Write("elsewhere/file", "old");
  const Fd out = scratch.Folder("out");
  fs::create_symlink(scratch / "elsewhere", scratch / "out/sub");
  CHECK_FALSE(UnpackAll(Packed(scratch.Folder("in")).value(), out).ok());
  CHECK(ReadFile(scratch / "elsewhere/file").value() == "old");
}

TEST_CASE("an archive's limits hold from both sides", "[common/os]") {
  const test::Scratch scratch;
  scratch.Write("a", "12345");
  scratch.Write("b", "12345");
  const std::string archive = Packed(scratch.Folder("."), {.limits = {10, 2}}).value();
  CHECK(CheckArchive(archive, {10, 2}).ok());
  for (const ArchiveLimits tight : {ArchiveLimits{9, 2}, ArchiveLimits{10, 1}}) {
    CHECK_THAT(MessageOf(CheckArchive(archive, tight)), ContainsSubstring("the limit of"));
    CHECK_FALSE(Packed(scratch.Folder("."), {.limits = tight}).ok());
  }
}

TEST_CASE("the largest checkpoint is measured without being read", "[common/os]") {
  const test::Scratch scratch;
  const ArchiveLimits largest = {.bytes = limits::kBucketCheckpointBytes};
  scratch.Write("deep/weights", "");
  fs::resize_file(scratch / "deep/weights", largest.bytes);
  fs::create_symlink("deep/weights", scratch / "link");
  CHECK(CheckFolder(scratch.Folder("."), largest).ok());
  scratch.Write("step", "1");
  CHECK_THAT(MessageOf(CheckFolder(scratch.Folder("."), largest)),
             ContainsSubstring("the limit of"));
}

TEST_CASE("removing a tree follows no link, and copes with any depth", "[common/os]") {
  const test::Scratch scratch;
  scratch.Write("kept/file", "x");
  Fd folder = scratch.Folder("doomed");
  fs::create_directory_symlink(scratch / "kept", scratch / "doomed/link");
  for (int depth = 0; depth < 3000; ++depth)
    folder = OpenFolderBeneath(folder, "deeper", true).value();
  fchmod(folder.get(), 0500);

  CHECK(RemoveTree(scratch / "doomed") == absl::OkStatus());
  CHECK_FALSE(Exists(scratch / "doomed"));
  CHECK(Exists(scratch / "kept/file"));
}

TEST_CASE("sizes are read as Docker reads them", "[common/os]") {
  CHECK(ParseBytes("512").value() == 512);
  CHECK(ParseBytes("1.5 GiB").value() == 3 << 29);
  CHECK(ParseBytes("2g").value() == ParseBytes("2048Mi").value());
  for (const char* bad : {"", "-1", "1x", "g", "99999999p"}) CHECK_FALSE(ParseBytes(bad).ok());
  CHECK(FormatBytes(3 << 29) == "1.5 GiB");
}

}  // namespace
}  // namespace drover

#pragma once

#include <fcntl.h>

#include <fstream>

#include "common/base/digest.h"
#include "common/os/file.h"

namespace drover::test {

// A temporary folder.
class Scratch {
 public:
  Scratch() { fs::create_directory(path_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { RemoveTree(path_).IgnoreError(); }

  fs::path operator/(const fs::path& relative) const { return path_ / relative; }

  // Appends to a file, creating it and its parent folders if needed.
  void Write(const fs::path& relative, const std::string& content) const {
    fs::create_directories((path_ / relative).parent_path());
    std::ofstream(path_ / relative, std::ios::app) << content;
  }

  Fd Folder(const fs::path& relative) const {
    fs::create_directories(path_ / relative);
    return Open(path_ / relative, O_RDONLY | O_DIRECTORY).value();
  }

 private:
  fs::path path_ = fs::temp_directory_path() / ("drover-test-" + RandomHex(8));
};

}  // namespace drover::test

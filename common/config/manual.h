#pragma once

#include <string>
#include <vector>

#include "common/config/schema.h"

// Generates documentation from the declarations of settings and flags.
namespace drover {

// A Markdown table of every key.
std::string MarkdownReference(const Schema& schema);

// A manual page, in roff.
class ManualPage {
 public:
  ManualPage(const std::string& name, int section, const std::string& summary);

  void Section(const std::string& title);
  void Paragraph(const std::string& text);
  void Item(const std::string& term, const std::string& text);

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace drover

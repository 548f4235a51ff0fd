#include "common/config/manual.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

namespace drover {
namespace {

// A line that roff takes as text.
std::string RoffLine(const std::string& text) {
  return "\\&" + absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"\n", "\n.br\n\\&"}}) +
         "\n";
}

}  // namespace

std::string ReferenceOf(const Schema& schema) {
  std::string table = "| Key | Default | Meaning |\n|---|---|---|\n";
  for (const Schema::Entry& entry : schema.Entries()) {
    const Json& usual = entry.usual;
    const std::string shown = usual.is_string() ? usual.get<std::string>() : usual.dump();
    absl::StrAppend(&table, "| `", entry.path, "` | ",
                    usual.empty() || shown.empty() ? "" : "`" + shown + "`", " | ",
                    absl::StrReplaceAll(entry.help, {{"*", "\\*"}, {"|", "\\|"}}),
                    entry.secret ? " Hidden in output." : "", " |\n");
  }
  return table;
}

ManualPage::ManualPage(const std::string& name, int section, const std::string& summary)
    : text_(absl::StrCat(".TH ", absl::AsciiStrToUpper(name), " ", section,
                         " \"\" \"Drover " DROVER_VERSION "\"\n.SH NAME\n", name, " \\- ", summary,
                         "\n")) {}

void ManualPage::Section(const std::string& title) { text_ += ".SH " + RoffLine(title); }

void ManualPage::Paragraph(const std::string& text) { text_ += ".PP\n" + RoffLine(text); }

void ManualPage::Item(const std::string& term, const std::string& text) {
  text_ += ".TP\n.B " + RoffLine(term) + RoffLine(text);
}

}  // namespace drover

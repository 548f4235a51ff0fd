#include "common/config/manual.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

namespace drover {
namespace {

// Escapes a line so that roff treats it as plain text.
std::string RoffLine(const std::string& text) {
  return "\\&" + absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"\n", "\n.br\n\\&"}}) +
         "\n";
}

}  // namespace

std::string MarkdownReference(const Schema& schema) {
  std::string table = "| Key | Default | Meaning |\n|---|---|---|\n";
  for (const Schema::Entry& entry : schema.Entries()) {
    const Json& default_value = entry.default_value;
    const std::string shown =
        default_value.is_string() ? default_value.get<std::string>() : default_value.dump();
    absl::StrAppend(&table, "| `", entry.path, "` | ",
                    default_value.empty() || shown.empty() ? "" : "`" + shown + "`", " | ",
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

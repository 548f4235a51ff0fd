#include "common/config/yaml.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

namespace drover {
namespace {

// Builds nodes from the parser's events. Unlike yaml-cpp's own tree, events let the limits apply
// while aliases expand, and reveal duplicate keys.
class TreeBuilder : public YAML::EventHandler {
 public:
  TreeBuilder(const std::string& source, Diagnostics& diagnostics)
      : source_(std::make_shared<const std::string>(source)), diagnostics_(diagnostics) {}

  Position At(const YAML::Mark& mark) const { return {source_, mark.line + 1, mark.column + 1}; }
  std::vector<Node> TakeDocuments() { return std::move(documents_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // On some stray characters the parser yields empty documents forever without moving on.
    if (mark.pos == document_start_) throw YAML::Exception(mark, "unexpected character");
    document_start_ = mark.pos;
    anchors_.clear();
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    CountAgainstLimits(mark, 1, 0);
    Finish({.at = At(mark)}, anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    if (!IsText(value)) throw YAML::Exception(mark, "this is not UTF-8 text; save it as UTF-8");
    CheckTag(mark, tag);
    CountAgainstLimits(mark, 1, value.size());
    const bool quoted = tag == "!" || absl::EndsWith(tag, ":str");
    Finish({.kind = Node::Kind::kScalar, .at = At(mark), .text = value, .quoted = quoted}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw YAML::Exception(mark, "an alias cannot contain itself");
    CountCopy(mark, found->second, open_.size());
    Node copy = found->second;
    copy.at = At(mark);
    Finish(std::move(copy), YAML::NullAnchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Begin(Node::Kind::kList, mark, tag, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    Begin(Node::Kind::kMap, mark, tag, anchor);
  }
  void OnSequenceEnd() override { End(); }
  void OnMapEnd() override { End(); }

 private:
  struct OpenNode {
    Node node;
    YAML::anchor_t anchor;
    std::optional<Node> key;
    absl::flat_hash_map<std::string, int> line_of_key;
    std::vector<Node> merged;
  };

  static void CheckTag(const YAML::Mark& mark, const std::string& tag) {
    static const RE2 kKnown(R"([?!]?|tag:yaml\.org,2002:(str|int|float|bool|map|seq))");
    if (tag.size() > 1 && !RE2::FullMatch(tag, kKnown)) {
      throw YAML::Exception(mark, "the tag " + Quote(tag) + " is not supported");
    }
  }

  static void CheckDepth(const YAML::Mark& mark, size_t depth) {
    if (depth > limits::kNesting) {
      throw YAML::Exception(mark,
                            absl::StrCat("nested deeper than the limit of ", limits::kNesting));
    }
  }

  void CountAgainstLimits(const YAML::Mark& mark, size_t values, size_t bytes) {
    values_ += values;
    bytes_ += bytes;
    if (values_ > limits::kValues || bytes_ > limits::kExpandedBytes) {
      throw YAML::Exception(
          mark, absl::StrCat("with aliases expanded, more than the limit of ", limits::kValues,
                             " values or ", FormatBytes(limits::kExpandedBytes)));
    }
  }

  void CountCopy(const YAML::Mark& mark, const Node& node, size_t depth) {
    CheckDepth(mark, depth);
    CountAgainstLimits(mark, 1, node.key.size() + node.text.size());
    for (const Node& child : node.children) CountCopy(mark, child, depth + 1);
  }

  void Begin(Node::Kind kind, const YAML::Mark& mark, const std::string& tag,
             YAML::anchor_t anchor) {
    CheckTag(mark, tag);
    CheckDepth(mark, open_.size() + 1);
    CountAgainstLimits(mark, 1, 0);
    last_begun_ = mark;
    open_.push_back({.node = {.kind = kind, .at = At(mark)}, .anchor = anchor});
  }

  void End() {
    OpenNode done = std::move(open_.back());
    open_.pop_back();
    // A map's own keys win over merged ones, and earlier merges over later ones.
    for (Node& entry : done.merged) {
      if (done.line_of_key.emplace(entry.key, 0).second) {
        done.node.children.push_back(std::move(entry));
      }
    }
    Finish(std::move(done.node), done.anchor);
  }

  void Finish(Node node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) {
      CountCopy(last_begun_, node, 0);
      anchors_[anchor] = node;
    }
    if (open_.empty()) {
      if (node.kind != Node::Kind::kNull) documents_.push_back(std::move(node));
      if (documents_.size() > limits::kDocuments) {
        throw YAML::Exception(
            last_begun_, absl::StrCat("more than the limit of ", limits::kDocuments, " documents"));
      }
    } else if (OpenNode& parent = open_.back(); parent.node.kind == Node::Kind::kList) {
      parent.node.children.push_back(std::move(node));
    } else if (!parent.key) {
      parent.key = std::move(node);
    } else {
      AddEntry(parent, *std::exchange(parent.key, std::nullopt), std::move(node));
    }
  }

  void AddEntry(OpenNode& map, const Node& key, Node value) {
    if (key.kind != Node::Kind::kScalar) {
      diagnostics_.Error(key.at, "", "a key must be text; put it in quotes");
    } else if (key.text == "<<" && !key.quoted) {
      std::vector<Node> sources;
      if (value.kind == Node::Kind::kList) {
        sources = std::move(value.children);
      } else {
        sources.push_back(std::move(value));
      }
      for (Node& source : sources) {
        if (source.kind != Node::Kind::kMap) diagnostics_.Error(key.at, "<<", "must name a map");
        std::ranges::move(source.children, std::back_inserter(map.merged));
      }
    } else if (const auto [first, inserted] = map.line_of_key.emplace(key.text, key.at.line);
               !inserted) {
      diagnostics_.Error(key.at, key.text, absl::StrCat("already set on line ", first->second));
    } else {
      value.key = key.text;
      value.at = key.at;
      map.node.children.push_back(std::move(value));
    }
  }

  std::shared_ptr<const std::string> source_;
  Diagnostics& diagnostics_;
  std::vector<Node> documents_;
  std::vector<OpenNode> open_;
  absl::flat_hash_map<YAML::anchor_t, Node> anchors_;
  YAML::Mark last_begun_;
  int document_start_ = -1;
  size_t values_ = 0;
  size_t bytes_ = 0;
};

// Returns a hint about the first hard-to-see problem that an editor or a web page may have left in
// the file, or "".
std::string LikelyCause(absl::string_view text) {
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::string place = absl::StrCat("; line ", ++number);
    if (absl::StartsWith(line, "```")) return place + " is a Markdown fence";
    if (absl::StartsWith(line, "\t"))
      return place + " is indented with a tab, and YAML needs spaces";
    if (absl::StrContains(line, "\u00A0")) return place + " has a no-break space";
  }
  return "";
}

void Emit(const Json& value, YAML::Emitter& out) {
  if (value.is_structured() && value.empty()) out << YAML::Flow;
  if (value.is_object()) {
    out << YAML::BeginMap;
    for (const auto& entry : value.items()) {
      out << YAML::Key << entry.key() << YAML::Value;
      Emit(entry.value(), out);
    }
    out << YAML::EndMap;
  } else if (value.is_array()) {
    out << YAML::BeginSeq;
    for (const Json& item : value) Emit(item, out);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    const Node plain = {.kind = Node::Kind::kScalar, .text = value};
    if (!plain.Scalar().is_string()) out << YAML::DoubleQuoted;
    out << plain.text;
  } else if (value.is_null()) {
    out << YAML::Null;
  } else {
    out << value.dump();
  }
}

}  // namespace

const Node* Node::Find(absl::string_view name) const {
  if (kind != Kind::kMap) return nullptr;
  const auto found = std::ranges::find(children, name, &Node::key);
  return found == children.end() ? nullptr : &*found;
}

Json Node::Scalar() const {
  static const RE2 kInteger(R"(([-+]?)(?:0([xob]))?([0-9a-fA-F][0-9a-fA-F_]*))");
  static const RE2 kReal(R"([-+]?(\d[\d_]*\.?[\d_]*|\.\d[\d_]*)([eE][-+]?\d+)?)");
  static const RE2 kSpecial(R"([-+]?\.(inf|Inf|INF|nan|NaN|NAN))");
  if (kind == Kind::kNull) return nullptr;
  if (quoted) return text;
  if (text == "true" || text == "True" || text == "TRUE") return true;
  if (text == "false" || text == "False" || text == "FALSE") return false;

  std::string sign;
  std::string radix;
  std::string digits;
  if (RE2::FullMatch(text, kInteger, &sign, &radix, &digits)) {
    digits = (sign == "-" ? sign : "") + absl::StrReplaceAll(digits, {{"_", ""}});
    const int base = radix.empty() ? 10 : radix == "x" ? 16 : radix == "o" ? 8 : 2;
    int64_t integer = 0;
    const char* end = digits.data() + digits.size();
    const auto parsed = std::from_chars(digits.data(), end, integer, base);
    if (parsed.ec == std::errc() && parsed.ptr == end) return integer;
  }
  double real = 0;
  if (RE2::FullMatch(text, kReal) &&
      absl::SimpleAtod(absl::StrReplaceAll(text, {{"_", ""}}), &real)) {
    return real;
  }
  if (RE2::FullMatch(text, kSpecial) &&
      absl::SimpleAtod(absl::StrReplaceAll(text, {{".", ""}}), &real)) {
    return real;
  }
  return text;
}

std::vector<Node> ParseYaml(absl::string_view text, const std::string& source,
                            Diagnostics& diagnostics) {
  TreeBuilder builder(source, diagnostics);
  try {
    if (text.size() > limits::kFileBytes) {
      throw YAML::Exception(YAML::Mark::null_mark(),
                            "larger than the limit of " + FormatBytes(limits::kFileBytes));
    }
    // YAML counts a lone carriage return as a line break, and yaml-cpp does not.
    std::istringstream stream{absl::StrReplaceAll(text, {{"\r\n", "\r\n"}, {"\r", "\n"}})};
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::ParserException& error) {
    diagnostics.Error(builder.At(error.mark), "",
                      "not valid YAML: " + error.msg + LikelyCause(text));
    return {};
  } catch (const YAML::Exception& error) {
    diagnostics.Error(builder.At(error.mark), "", error.msg);
    return {};
  }
  return builder.TakeDocuments();
}

std::string ToYaml(const Json& value) {
  YAML::Emitter out;
  Emit(value, out);
  return absl::StrCat(out.c_str(), "\n");
}

}  // namespace drover

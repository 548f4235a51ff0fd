#include "master/api/kubernetes/wire/spdy.h"

#include <absl/strings/str_split.h>
#include <zlib.h>

#include "common/base/limits.h"
#include "common/base/status.h"

namespace drover::kubernetes_api::spdy {
namespace {

constexpr uint32_t kControlOfVersion3 = 0x8003'0000;
constexpr uint32_t kStreamMask = 0x7FFF'FFFF;
constexpr uint32_t kLastFlag = 0x0100'0000;
constexpr uint32_t kLengthMask = 0x00FF'FFFF;
enum ControlType : uint32_t { kSynStream = 1, kSynReply = 2, kRstStream = 3, kPing = 6 };
constexpr size_t kMaxHeaderBytes = 4 * limits::kKiB;

std::string Word(uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

// Removes a big-endian number from the front of `bytes`. Missing bytes count as zero.
uint32_t TakeWord(absl::string_view& bytes) {
  uint32_t value = 0;
  for (size_t i = 0; i < 4; ++i)
    value = value << 8 | (i < bytes.size() ? static_cast<uint8_t>(bytes[i]) : 0);
  bytes.remove_prefix(std::min<size_t>(4, bytes.size()));
  return value;
}

std::string TakeText(absl::string_view& bytes) {
  const uint32_t size = TakeWord(bytes);
  const absl::string_view text = bytes.substr(0, size);
  bytes.remove_prefix(text.size());
  return std::string(text);
}

// The compression dictionary that the protocol prescribes.
std::string Dictionary() {
  std::string bytes;
  for (const absl::string_view word : absl::StrSplit(
           "options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,"
           "accept-language,accept-ranges,age,allow,authorization,cache-control,connection,"
           "content-base,content-encoding,content-language,content-length,content-location,"
           "content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,"
           "if-modified-since,if-none-match,if-range,if-unmodified-since,last-modified,location,"
           "max-forwards,pragma,proxy-authenticate,proxy-authorization,range,referer,retry-after,"
           "server,te,trailer,transfer-encoding,upgrade,user-agent,vary,via,warning,"
           "www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,"
           "keep-alive,origin",
           ','))
    absl::StrAppend(&bytes, Word(word.size()), word);
  return bytes +
         "100101201202205206300302303304305306307402405406407408409410411412413414415416417502504"
         "505203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request"
         "401 Unauthorized403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented"
         "503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, "
         "Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,"
         "application/xml,application/xhtml+xml,text/plain,text/javascript,publicprivatemax-age="
         "gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0.";
}

std::string ControlFrame(ControlType type, const std::string& payload) {
  return Word(kControlOfVersion3 | type) + Word(payload.size()) + payload;
}

}  // namespace

Reader::Reader()
    : inflater_(new z_stream(), [](z_stream* stream) {
        inflateEnd(stream);
        delete stream;
      }) {
  inflateInit(inflater_.get());
}

absl::StatusOr<std::map<std::string, std::string>> Reader::ReadHeaders(
    absl::string_view compressed) {
  std::string block(kMaxHeaderBytes, '\0');
  z_stream& stream = *inflater_;
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(compressed.data()));
  stream.avail_in = compressed.size();
  stream.next_out = reinterpret_cast<Bytef*>(block.data());
  stream.avail_out = block.size();
  int outcome = inflate(&stream, Z_SYNC_FLUSH);
  if (outcome == Z_NEED_DICT) {
    const std::string dictionary = Dictionary();
    inflateSetDictionary(&stream, reinterpret_cast<const Bytef*>(dictionary.data()),
                         dictionary.size());
    outcome = inflate(&stream, Z_SYNC_FLUSH);
  }
  if (outcome != Z_OK || stream.avail_out == 0) return Invalid("a stream's headers are not valid");
  absl::string_view rest(block.data(), block.size() - stream.avail_out);
  std::map<std::string, std::string> headers;
  for (TakeWord(rest); !rest.empty();) {
    const std::string name = TakeText(rest);
    headers[name] = TakeText(rest);
  }
  return headers;
}

absl::StatusOr<std::vector<Frame>> Reader::Read(absl::string_view bytes) {
  absl::StrAppend(&unread_, bytes);
  std::vector<Frame> frames;
  absl::string_view rest = unread_;
  while (rest.size() >= 8) {
    absl::string_view payload = rest;
    const uint32_t head = TakeWord(payload);
    const uint32_t flags_and_length = TakeWord(payload);
    const size_t length = flags_and_length & kLengthMask;
    if (length > limits::kMiB) return Invalid("a frame is too large");
    if (payload.size() < length) break;
    rest = payload.substr(length);
    payload = payload.substr(0, length);
    const bool last = (flags_and_length & kLastFlag) != 0;
    if (head <= kStreamMask) {
      frames.push_back({Frame::kData, head, last, std::string(payload)});
    } else if (head == (kControlOfVersion3 | kSynStream)) {
      if (length < 10) return Invalid("a frame is too small");
      ASSIGN_OR_RETURN(auto headers, ReadHeaders(payload.substr(10)));
      frames.push_back(
          {Frame::kOpen, TakeWord(payload) & kStreamMask, last, "", std::move(headers)});
    } else if (head == (kControlOfVersion3 | kRstStream)) {
      frames.push_back({Frame::kReset, TakeWord(payload) & kStreamMask});
    } else if (head == (kControlOfVersion3 | kPing)) {
      frames.push_back({Frame::kPing, TakeWord(payload)});
    }
  }
  unread_.erase(0, unread_.size() - rest.size());
  return frames;
}

std::string DataFrame(uint32_t stream, absl::string_view data, bool last) {
  return absl::StrCat(Word(stream), Word((last ? kLastFlag : 0) | data.size()), data);
}

std::string ReplyFrame(uint32_t stream, bool first) {
  // A count of no headers, and the empty block that flushes it, as zlib's uncompressed blocks.
  const std::string no_headers("\0\4\0\xFB\xFF\0\0\0\0\0\0\0\xFF\xFF", 14);
  return ControlFrame(kSynReply, Word(stream) + (first ? "\x78\x01" : "") + no_headers);
}

std::string PingFrame(uint32_t id) { return ControlFrame(kPing, Word(id)); }

}  // namespace drover::kubernetes_api::spdy

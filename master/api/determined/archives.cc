// Packs uploaded files into a context, and gzips downloads.

#include <absl/strings/escaping.h>
#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include "common/base/owned.h"
#include "master/api/determined/translation.h"

namespace drover::determined {

std::string UploadFiles(Exchange& x, const Json& files) {
  if (files.empty()) return "";
  std::string tar;
  const auto append = [](archive* /*handle*/, void* out, const void* data, size_t size) {
    static_cast<std::string*>(out)->append(static_cast<const char*>(data), size);
    return static_cast<la_ssize_t>(size);
  };
  auto writer = Own(archive_write_new(), archive_write_free);
  archive_write_set_format_gnutar(writer.get());
  archive_write_open(writer.get(), &tar, nullptr, append, nullptr);
  for (const Json& file : files) {
    const std::string path = file.at("path");
    std::string content;
    if (!absl::Base64Unescape(file.value("content", ""), &content))
      Must(Invalid(Quote(path), " is not Base64"));
    // The type is tar's type flag: '0' for a file, and '5' for a folder.
    const int type = file.value("type", int{'0'});
    if (type != '0' && type != '5') Must(Invalid(Quote(path), " is neither a file nor a folder"));
    const auto entry = Own(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(entry.get(), path.c_str());
    archive_entry_set_filetype(entry.get(), type == '5' ? AE_IFDIR : AE_IFREG);
    archive_entry_set_perm(entry.get(), file.value("mode", 0644) & 0777);
    archive_entry_set_size(entry.get(), std::ssize(content));
    archive_write_header(writer.get(), entry.get());
    archive_write_data(writer.get(), content.data(), content.size());
  }
  writer.reset();
  return Must(x.requester.Upload(tar)).digest();
}

// Uses no compression, since model weights do not shrink, and clients only need the gzip format.
std::function<std::string(absl::string_view)> MakeCompressor() {
  const std::shared_ptr<z_stream> stream(new z_stream{}, [](z_stream* done) {
    deflateEnd(done);
    delete done;
  });
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  deflateInit2(stream.get(), Z_NO_COMPRESSION, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY);
  return [stream](absl::string_view piece) {
    std::string out(2 * piece.size() + (1 << 17), 0);
    stream->next_in = reinterpret_cast<Bytef*>(const_cast<char*>(piece.data()));
    stream->avail_in = piece.size();
    stream->next_out = reinterpret_cast<Bytef*>(out.data());
    stream->avail_out = out.size();
    deflate(stream.get(), piece.empty() ? Z_FINISH : Z_SYNC_FLUSH);
    out.resize(out.size() - stream->avail_out);
    return out;
  };
}

}  // namespace drover::determined

#include "master/api/http/server.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <poll.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <chrono>
#include <sstream>

#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/reloadable.h"
#include "common/base/status.h"
#include "common/net/listener.h"
#include "master/api/http/relay.h"

namespace drover::api {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;

using asio::use_awaitable;
using boost::system::error_code;

constexpr std::chrono::seconds kIdleLimit{30};
constexpr std::chrono::seconds kMaxWait{3};
constexpr int kHeaderBytes = 32 * limits::kKiB;
constexpr int64_t kSmallBodyBytes = 64 * limits::kKiB;
constexpr int64_t kMaxBufferedBytes = limits::kGiB;

struct Shared {
  HttpServer::Handlers handlers;
  // There are more threads than one caller can occupy.
  asio::thread_pool workers{2 * size_t{limits::kCalls.per_caller}};
  // The bytes reserved for large bodies that are being read or handled.
  std::atomic<int64_t> buffered = 0;
};

// One connection. An error or the end of the stream throws, which closes it.
template <typename Stream>
class HttpSession {
 public:
  // `received` has what has already been read from the stream.
  HttpSession(Shared& shared, Stream& stream, std::string address,
              boost::beast::flat_buffer received = {})
      : shared_(shared),
        stream_(stream),
        address_(std::move(address)),
        buffer_(std::move(received)) {}

  asio::awaitable<void> Serve() {
    for (keep_alive_ = true; keep_alive_;) {
      const absl::Cleanup release = [this] { shared_.buffered -= std::exchange(reserved_, 0); };
      HttpRequest request;
      HttpResponse response;
      co_await Read(request, response);
      const bool accepted = response.status == 200;
      if (accepted) co_await RunOnWorker([&] { response = shared_.handlers.answer(request); });
      while (response.pending) {
        notifier_->notified = false;
        if (std::optional<HttpResponse> next = response.pending()) {
          next->headers.merge(response.headers);
          response = *std::move(next);
        } else {
          co_await Wait();
        }
      }
      if (response.relay) {
        co_await ServeRelay(stream_, request, response);
        if (response.relay) co_return;
      }
      keep_alive_ = keep_alive_ && accepted;
      co_await Write(request, response);
      if (!accepted) co_await Linger();
    }
  }

 private:
  // Lets another thread wake the session. Its timer belongs to the connection's strand.
  struct Notifier {
    asio::steady_timer timer;
    bool notified = false;
  };

  boost::beast::tcp_stream& connection() { return boost::beast::get_lowest_layer(stream_); }
  Stream& WithIdleTimeout() {
    connection().expires_after(kIdleLimit);
    return stream_;
  }

  template <typename Step>
  asio::awaitable<void> RunOnWorker(Step step) {
    co_await asio::co_spawn(shared_.workers, Run(step), use_awaitable);
  }
  template <typename Step>
  static asio::awaitable<void> Run(Step& step) {
    step();
    co_return;
  }

  static void Refuse(HttpResponse& response, int status, const std::string& message) {
    response.status = status;
    response.body = absl::StrCat(R"({"error":{"message":")", message, "\"}}\n");
  }

  // Reads one request. If the request is refused, `response` gets the error.
  asio::awaitable<void> Read(HttpRequest& request, HttpResponse& response) {
    http::request_parser<http::string_body> parser;
    parser.header_limit(kHeaderBytes);
    parser.body_limit(UINT64_MAX);
    error_code error;
    co_await http::async_read_header(WithIdleTimeout(), buffer_, parser,
                                     asio::redirect_error(use_awaitable, error));
    if (error == http::error::header_limit)
      co_return Refuse(response, 431, "the limit for headers is " + FormatBytes(kHeaderBytes));
    if (error) throw boost::system::system_error(error);
    ConvertHead(parser.get(), request);

    const uint64_t size = parser.chunked() ? UINT64_MAX : parser.content_length().value_or(0);
    int64_t limit = kSmallBodyBytes;
    if (size > kSmallBodyBytes) {
      co_await RunOnWorker([&] { limit = std::max(limit, shared_.handlers.body_limit(request)); });
      reserved_ = static_cast<int64_t>(std::min<uint64_t>(size, limit));
      shared_.buffered += reserved_;
      if (shared_.buffered > kMaxBufferedBytes)
        co_return Refuse(response, 503, "too many large requests are under way; try again shortly");
    }
    const std::string too_large = "the limit for this body is " + FormatBytes(limit) +
                                  (limit == kSmallBodyBytes ? " without a valid token" : "");
    if (!parser.chunked() && size > static_cast<uint64_t>(limit))
      co_return Refuse(response, 413, too_large);
    parser.body_limit(limit);
    if (request.Header("expect") == "100-continue") {
      const std::string interim_response = "HTTP/1.1 100 Continue\r\n\r\n";
      co_await asio::async_write(WithIdleTimeout(), asio::buffer(interim_response), use_awaitable);
    }
    if (size > kSmallBodyBytes) buffer_.reserve(kSmallBodyBytes);
    while (!parser.is_done() && !error)
      co_await http::async_read_some(WithIdleTimeout(), buffer_, parser,
                                     asio::redirect_error(use_awaitable, error));
    if (error == http::error::body_limit) co_return Refuse(response, 413, too_large);
    if (error) throw boost::system::system_error(error);
    request.body = std::move(parser.get().body());
  }

  void ConvertHead(const http::request<http::string_body>& message, HttpRequest& request) {
    const std::pair<std::string, std::string> target =
        absl::StrSplit(std::string(message.target()), absl::MaxSplits('?', 1));
    request = {std::string(message.method_string()), target.first, target.second};
    request.address = address_;
    for (const auto& header : message)
      request.headers[absl::AsciiStrToLower(std::string(header.name_string()))] =
          std::string(header.value());
    request.wake = [notifier = notifier_] {
      asio::post(notifier->timer.get_executor(), [notifier] {
        notifier->notified = true;
        notifier->timer.cancel();
      });
    };
    keep_alive_ = message.keep_alive();
  }

  asio::awaitable<void> Write(const HttpRequest& request, HttpResponse& answer) {
    http::response<http::empty_body> head;
    head.result(answer.status);
    for (const auto& [name, value] : answer.headers) head.set(name, value);
    head.keep_alive(keep_alive_);
    answer.more ? head.chunked(true) : head.content_length(answer.body.size());
    std::ostringstream text;
    text << head.base();
    if (request.method == "HEAD") co_return co_await Send(text.str());
    // In one write. If the master dies, clients repeat a request that got no answer, but not one
    // that got a head without its body.
    if (!answer.more) co_return co_await Send(std::move(answer.body.insert(0, text.str())));
    co_await Send(text.str());

    absl::StatusOr<bool> more = true;
    for (std::string piece = std::move(answer.body); true; piece.clear()) {
      notifier_->notified = false;
      co_await RunOnWorker([&] { more = answer.more(piece); });
      if (!piece.empty())
        co_await Send(absl::StrCat(absl::Hex(piece.size()), "\r\n", piece, "\r\n"));
      if (!more.value_or(false)) break;
      if (piece.empty()) co_await Wait();
    }
    if (!more.ok()) throw boost::system::system_error(asio::error::connection_aborted);
    co_await Send(std::string("0\r\n\r\n"));
  }

  // The idle limit applies to each write, so it drops a stalled reader but not a slow one with a
  // large body.
  asio::awaitable<void> Send(std::string bytes) {
    for (size_t sent = 0; sent < bytes.size();)
      sent +=
          co_await WithIdleTimeout().async_write_some(asio::buffer(bytes) + sent, use_awaitable);
  }

  asio::awaitable<void> Wait() {
    error_code cancelled;
    notifier_->timer.expires_after(kMaxWait);
    if (!notifier_->notified)
      co_await notifier_->timer.async_wait(asio::redirect_error(use_awaitable, cancelled));
    if (pollfd peer = {connection().socket().native_handle(), POLLRDHUP, 0}; poll(&peer, 1, 0) > 0)
      throw boost::system::system_error(asio::error::connection_reset);
  }

  // Discards input for a while. Closing on a client that is still sending would reset the
  // connection, and lose the error response.
  asio::awaitable<void> Linger() {
    connection().expires_after(kMaxWait);
    while (true) co_await stream_.async_read_some(buffer_.prepare(kSmallBodyBytes), use_awaitable);
  }

  Shared& shared_;
  Stream& stream_;
  const std::string address_;
  boost::beast::flat_buffer buffer_;
  const std::shared_ptr<Notifier> notifier_ =
      std::make_shared<Notifier>(Notifier{asio::steady_timer(stream_.get_executor())});
  bool keep_alive_ = true;
  int64_t reserved_ = 0;
};

// Returns null if there is no key.
std::shared_ptr<asio::ssl::context> ContextFor(const pki::KeyPair& tls) {
  if (tls.key.empty()) return nullptr;
  auto context = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
  context->use_certificate_chain(asio::buffer(tls.certificate));
  context->use_private_key(asio::buffer(tls.key), asio::ssl::context::pem);
  return context;
}

class BeastServer : public HttpServer {
 public:
  // Throws if it cannot listen.
  BeastServer(const std::string& host, int port, const pki::KeyPair& tls, Handlers handlers,
              const pki::KeyPair& fallback)
      : shared_{std::move(handlers)},
        fallback_(ContextFor(fallback)),
        acceptor_(threads_, *tcp::resolver(threads_).resolve(host, std::to_string(port)).begin()) {
    BeastServer::SetCertificate(tls);
    asio::co_spawn(threads_, Accept(), asio::detached);
  }

  void SetCertificate(const pki::KeyPair& tls) override {
    if (!tls.key.empty()) tls_.Set(ContextFor(tls));
  }

  ~BeastServer() override {
    for (asio::thread_pool* pool : {&threads_, &shared_.workers}) {
      pool->stop();
      pool->join();
    }
  }

 private:
  asio::awaitable<void> Accept() {
    while (true) {
      boost::system::error_code error;
      tcp::socket socket(asio::make_strand(threads_));
      tcp::endpoint peer;
      co_await acceptor_.async_accept(socket, peer, asio::redirect_error(use_awaitable, error));
      if (error) {  // Out of descriptors, most likely.
        asio::steady_timer pause(threads_, std::chrono::milliseconds(100));
        co_await pause.async_wait(asio::use_awaitable);
        continue;
      }
      const std::string address = TcpAddress::From(peer.data(), peer.size()).address;
      auto permit = Admit(address);
      if (!permit) continue;
      socket.set_option(tcp::no_delay(true), error);
      socket.set_option(tcp::socket::keep_alive(true), error);
      const auto strand = socket.get_executor();
      asio::co_spawn(strand, Handshake(boost::beast::tcp_stream(std::move(socket)), address),
                     [permit](const std::exception_ptr& /*end*/) {});
    }
  }

  std::shared_ptr<const void> Admit(const std::string& address) {
    const absl::StatusOr<std::shared_ptr<const void>> permit = shared_.handlers.admit(address);
    if (const auto now = std::chrono::steady_clock::now(); !permit.ok() && now >= next_warning_) {
      spdlog::warn("closing connections from {}: {}", address, MessageOf(permit.status()));
      next_warning_ = now + std::chrono::minutes(1);
    }
    return permit.value_or(nullptr);
  }

  asio::awaitable<void> Handshake(boost::beast::tcp_stream plain, std::string address) {
    std::shared_ptr<asio::ssl::context> context = *tls_.Get();
    plain.expires_after(kIdleLimit);
    boost::beast::flat_buffer received;
    if (!context && fallback_) {
      // A record of TLS's handshake begins with this byte, and no method of HTTP does.
      received.commit(co_await plain.async_read_some(received.prepare(512), asio::use_awaitable));
      if (*static_cast<const char*>(received.data().data()) == '\x16') context = fallback_;
    }
    if (!context) {
      HttpSession session(shared_, plain, std::move(address), std::move(received));
      co_return co_await session.Serve();
    }
    boost::beast::ssl_stream<boost::beast::tcp_stream> secure(std::move(plain), *context);
    co_await secure.async_handshake(asio::ssl::stream_base::server, received.data(),
                                    asio::use_awaitable);
    HttpSession session(shared_, secure, std::move(address));
    co_await session.Serve();
    co_await secure.async_shutdown(asio::use_awaitable);
  }

  Shared shared_;
  const std::shared_ptr<asio::ssl::context> fallback_;
  Reloadable<std::shared_ptr<asio::ssl::context>> tls_{nullptr};
  asio::thread_pool threads_{2};
  tcp::acceptor acceptor_;
  std::chrono::steady_clock::time_point next_warning_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& host, int port,
                                                              const pki::KeyPair& tls,
                                                              Handlers handlers,
                                                              const pki::KeyPair& fallback) {
  try {
    return std::make_unique<BeastServer>(host, port, tls, std::move(handlers), fallback);
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", host, ":", port, ": ", error.code().message()));
  }
}

}  // namespace drover::api

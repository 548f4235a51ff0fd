#include "master/api/http_server.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

// Asio 1.74 uses std::exchange without including this.
// clang-format off
#include <utility>
// clang-format on

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/ssl/ssl_stream.hpp>

#include "common/current.h"

namespace drover::api {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;

constexpr std::chrono::seconds kIdleLimit{30};
constexpr int kBodyLimit = 64 * 1024;

class BeastServer : public HttpServer {
 public:
  // Throws if it cannot listen.
  BeastServer(const std::string& host, int port, const pki::KeyPair& tls, Handler handler)
      : handler_(std::move(handler)),
        acceptor_(threads_, *tcp::resolver(threads_).resolve(host, std::to_string(port)).begin()) {
    BeastServer::SetCertificate(tls);
    asio::co_spawn(threads_, Accept(), asio::detached);
  }

  void SetCertificate(const pki::KeyPair& tls) override {
    if (tls.key.empty()) return;
    auto context = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_server);
    SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
    context->use_certificate_chain(asio::buffer(tls.certificate));
    context->use_private_key(asio::buffer(tls.key), asio::ssl::context::pem);
    tls_.Set(std::move(context));
  }

  ~BeastServer() override {
    for (asio::thread_pool* pool : {&threads_, &handlers_}) {
      pool->stop();
      pool->join();
    }
  }

 private:
  asio::awaitable<void> Accept() {
    while (true) {
      boost::system::error_code error;
      tcp::socket socket(asio::make_strand(threads_));
      co_await acceptor_.async_accept(socket, asio::redirect_error(asio::use_awaitable, error));
      if (error) {  // Out of descriptors, most likely.
        asio::steady_timer pause(threads_, std::chrono::milliseconds(100));
        co_await pause.async_wait(asio::use_awaitable);
        continue;
      }
      const auto strand = socket.get_executor();
      asio::co_spawn(strand, Greet(boost::beast::tcp_stream(std::move(socket))), asio::detached);
    }
  }

  // An error or the end of the stream throws, which closes the connection.
  asio::awaitable<void> Greet(boost::beast::tcp_stream plain) {
    const std::shared_ptr<asio::ssl::context> context = *tls_.Get();
    if (!context) co_return co_await Serve(plain);
    plain.expires_after(kIdleLimit);
    boost::beast::ssl_stream<boost::beast::tcp_stream> secure(std::move(plain), *context);
    co_await secure.async_handshake(asio::ssl::stream_base::server, asio::use_awaitable);
    co_await Serve(secure);
    co_await secure.async_shutdown(asio::use_awaitable);
  }

  template <typename Stream>
  asio::awaitable<void> Serve(Stream& stream) {
    boost::beast::tcp_stream& connection = boost::beast::get_lowest_layer(stream);
    const std::string address = connection.socket().remote_endpoint().address().to_string();
    boost::beast::flat_buffer buffer;
    for (bool keep_alive = true; keep_alive;) {
      http::request_parser<http::string_body> parser;
      parser.body_limit(kBodyLimit);
      connection.expires_after(kIdleLimit);
      co_await http::async_read(stream, buffer, parser, asio::use_awaitable);
      keep_alive = parser.get().keep_alive();
      http::response<http::string_body> response;
      co_await asio::co_spawn(handlers_, Respond(parser.get(), address, response),
                              asio::use_awaitable);
      connection.expires_after(kIdleLimit);
      co_await http::async_write(stream, response, asio::use_awaitable);
    }
  }

  asio::awaitable<void> Respond(const http::request<http::string_body>& given,
                                const std::string& address,
                                http::response<http::string_body>& response) {
    const std::pair<std::string, std::string> target =
        absl::StrSplit(std::string(given.target()), absl::MaxSplits('?', 1));
    HttpRequest request = {
        std::string(given.method_string()), target.first, target.second, {}, given.body(), address};
    for (const auto& header : given)
      request.headers[absl::AsciiStrToLower(std::string(header.name_string()))] =
          std::string(header.value());
    HttpResponse answer = handler_(request);
    response.result(answer.status);
    response.version(given.version());
    for (const auto& [name, value] : answer.headers) response.set(name, value);
    response.body() = std::move(answer.body);
    response.keep_alive(given.keep_alive());
    response.prepare_payload();
    if (given.method() == http::verb::head) response.body().clear();
    co_return;
  }

  Handler handler_;
  Current<std::shared_ptr<asio::ssl::context>> tls_{nullptr};
  asio::thread_pool threads_{2};
  asio::thread_pool handlers_{16};
  tcp::acceptor acceptor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& host, int port,
                                                              const pki::KeyPair& tls,
                                                              Handler handler) {
  try {
    return std::make_unique<BeastServer>(host, port, tls, std::move(handler));
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", host, ":", port, " (port): ", error.code().message()));
  }
}

}  // namespace drover::api

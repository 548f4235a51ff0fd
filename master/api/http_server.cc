#include "master/api/http_server.h"

#include <absl/strings/str_cat.h>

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
  BeastServer(const std::string& host, int port, Handler handler)
      : handler_(std::move(handler)),
        acceptor_(threads_, *tcp::resolver(threads_).resolve(host, std::to_string(port)).begin()) {
    asio::co_spawn(threads_, Accept(), asio::detached);
  }

  ~BeastServer() override {
    threads_.stop();
    threads_.join();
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
      asio::co_spawn(strand, Serve(boost::beast::tcp_stream(std::move(socket))), asio::detached);
    }
  }

  // An error or the end of the stream throws, which closes the connection.
  asio::awaitable<void> Serve(boost::beast::tcp_stream stream) {
    boost::beast::flat_buffer buffer;
    for (bool keep_alive = true; keep_alive;) {
      http::request_parser<http::string_body> parser;
      parser.body_limit(kBodyLimit);
      stream.expires_after(kIdleLimit);
      co_await http::async_read(stream, buffer, parser, asio::use_awaitable);
      keep_alive = parser.get().keep_alive();
      http::response<http::string_body> response = Respond(parser.get());
      stream.expires_after(kIdleLimit);
      co_await http::async_write(stream, response, asio::use_awaitable);
    }
  }

  http::response<http::string_body> Respond(const http::request<http::string_body>& request) {
    const std::string target(request.target());
    const HttpResponse answer =
        handler_({std::string(request.method_string()), target.substr(0, target.find('?')),
                  std::string(request[http::field::authorization])});
    http::response<http::string_body> response(static_cast<http::status>(answer.status),
                                               request.version(), answer.json + "\n");
    response.set(http::field::content_type, "application/json");
    if (answer.status == 401) response.set(http::field::www_authenticate, "Basic realm=\"drover\"");
    response.keep_alive(request.keep_alive());
    response.prepare_payload();
    if (request.method() == http::verb::head) response.body().clear();
    return response;
  }

  Handler handler_;
  asio::thread_pool threads_{2};
  tcp::acceptor acceptor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& host, int port,
                                                              Handler handler) {
  try {
    return std::make_unique<BeastServer>(host, port, std::move(handler));
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", host, ":", port, " (port): ", error.code().message()));
  }
}

}  // namespace drover::api

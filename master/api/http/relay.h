#pragma once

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

#include "master/api/http/server.h"

namespace drover::api {

// Runs `response.relay` on the connection. Returns once the relay has closed the connection, or has
// replaced `response` with an error. `Stream` is Beast's TCP stream, with or without TLS.
template <typename Stream>
boost::asio::awaitable<void> ServeRelay(Stream& stream, const HttpRequest& request,
                                        HttpResponse& response);

}  // namespace drover::api

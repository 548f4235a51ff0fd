#include "master/config/networks.h"

#include <arpa/inet.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstring>

namespace drover::config {

std::optional<Network> Network::Parse(const std::string& text) {
  std::string address;
  std::string length;
  if (!RE2::FullMatch(text, R"(([^/]+)(?:/(\d{1,3}))?)", &address, &length)) return std::nullopt;
  const bool version4 = address.find(':') == std::string::npos;
  Network network;
  network.bits_ = length.empty() ? 128 : std::stoi(length) + (version4 ? 96 : 0);
  if (network.bits_ > 128 || inet_pton(AF_INET6, ((version4 ? "::ffff:" : "") + address).c_str(),
                                       network.first_.data()) != 1)
    return std::nullopt;
  return network;
}

bool Network::Contains(const sockaddr& address) const {
  std::array<uint8_t, 16> bytes = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  if (address.sa_family == AF_INET) {
    memcpy(&bytes[12], &reinterpret_cast<const sockaddr_in&>(address).sin_addr, 4);
  } else {
    memcpy(bytes.data(), &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr, 16);
  }
  for (int bit = 0; bit < bits_; ++bit) {
    if (((bytes.at(bit / 8) ^ first_.at(bit / 8)) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return true;
}

bool IsPublic(const sockaddr& address) {
  const auto within = [&](const char* text) {
    return Network::Parse(text).value().Contains(address);
  };
  // The last two ranges, Teredo and 6to4, embed IPv4 addresses.
  return (within("0.0.0.0/0") || within("2000::/3")) &&
         std::ranges::none_of(
             std::array{"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16",
                        "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15",
                        "224.0.0.0/3", "2001::/32", "2002::/16"},
             within);
}

}  // namespace drover::config

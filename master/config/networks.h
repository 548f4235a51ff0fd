#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace drover::config {

// A range of IPv4 or IPv6 addresses.
class Network {
 public:
  // Parses "10.0.0.0/8", "fd00::/8" or a single address. Returns nothing for other text.
  static std::optional<Network> Parse(const std::string& text);

  bool Contains(const sockaddr& address) const;

 private:
  // IPv4 is stored in its IPv4-mapped IPv6 form, so that both spellings of an address match alike.
  std::array<uint8_t, 16> first_{};
  int bits_ = 0;
};

// False for loopback, private, link-local, multicast and other special addresses.
bool IsPublic(const sockaddr& address);

}  // namespace drover::config

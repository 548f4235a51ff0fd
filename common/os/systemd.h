#pragma once

#include <string>

// These functions do nothing unless the program runs as a systemd unit.
namespace drover::systemd {

// Tells systemd that the program has started, and sets the unit's status text.
void NotifyReady(const std::string& status);
void PingWatchdog();

}  // namespace drover::systemd

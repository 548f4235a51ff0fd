#pragma once

#include <string>

// Does nothing unless the program runs as a unit of systemd.
namespace drover::systemd {

// The program has started, and this is what it does now.
void NotifyReady(const std::string& status);
// Feeds the watchdog.
void PingWatchdog();

}  // namespace drover::systemd

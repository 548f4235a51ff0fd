#include "common/systemd.h"

#include <systemd/sd-daemon.h>

namespace drover::systemd {

void Announce(const std::string& status) { sd_notify(0, ("READY=1\nSTATUS=" + status).c_str()); }

void ShowLife() { sd_notify(0, "WATCHDOG=1"); }

}  // namespace drover::systemd

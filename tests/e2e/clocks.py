"""Wall clocks that a test can set, for one program each."""

import os
import struct

from harness import BUILD


class Clock:
    def __init__(self, file, offset=0):
        self.file = file
        self.set(offset)
        self.env = {
            "LD_PRELOAD": str(BUILD / "libshifted-clock.so"),
            "SHIFTED_CLOCK": str(file),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def set(self, offset):
        """In seconds from the machine's."""
        file = os.open(self.file, os.O_WRONLY | os.O_CREAT)
        os.write(file, struct.pack("q", offset))
        os.close(file)

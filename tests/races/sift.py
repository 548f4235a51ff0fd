"""Prints those of ThreadSanitizer's reports that are about Drover's own code, and fails if any are.

Usage: sift.py FILE...

The libraries are not instrumented, so some of what orders their own accesses cannot be seen. An
access is Drover's if the innermost frame is, apart from containers and messages.
"""

import linecache
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PASSIVE = re.compile(
    r"libtsan|libstdc\+\+|/usr/include/(c\+\+|absl|google|nlohmann)/|\.pb\.(h|cc)"
    r"|#\d+ (std|absl|google::protobuf)::"
)
# What a library keeps for itself, behind a guard that the sanitizer cannot see.
LIBRARY_STATE = re.compile(
    r"::StrError|::RandenPoolSeedSeq::generate|::AssignDescriptors|tzset_internal"
)
# gRPC does its own work within this call, and its frames are missing from the stacks.
QUEUE_WAIT = "queue->Next("


def is_own(stack):
    if LIBRARY_STATE.search(stack):
        return False
    frames = [frame for frame in re.findall(r"#\d+ .*", stack) if not PASSIVE.search(frame)]
    place = re.search(r" (\S+):(\d+) \(", frames[0]) if frames else None
    if not place:
        return False
    # The compiler's cache makes paths relative to the build folder.
    file = (ROOT / "build" / place[1]).resolve()
    return file.is_relative_to(ROOT) and QUEUE_WAIT not in linecache.getline(
        str(file), int(place[2])
    )


def concerns_drover(report):
    stacks = [part for part in report.split("\n\n") if "#0 " in part]
    if "data race" in report.partition("\n")[0]:
        return all(map(is_own, stacks[:2]))
    return any(map(is_own, stacks[:2]))


def main():
    texts = (Path(file).read_text(errors="replace") for file in sys.argv[1:])
    reports = [report for text in texts for report in text.split("WARNING: ThreadSanitizer")[1:]]
    own = list(filter(concerns_drover, reports))
    print(*own, f"{len(own)} of {len(reports)} reports are about Drover's code", sep="\n")
    return 1 if own else 0


if __name__ == "__main__":
    sys.exit(main())

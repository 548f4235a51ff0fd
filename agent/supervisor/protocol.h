#pragma once

// What the agent and the supervisor agree on. A supervisor outlives upgrades of the agent, so
// nothing here may change its meaning.
//
//   drover-supervisor FOLDER SPOOL_BYTES [OPTION]... -- COMMAND...
//   drover-supervisor --hold      only keeps a pod's namespaces alive
//
//   --join FILE            a cgroup v1 `tasks` file that the command joins
//   --into FOLDER          a cgroup v2 that the command starts in
//   --mount FROM TO rw|ro  a bind mount, in a mount namespace of the command's own
//   --chdir FOLDER
//   --user UID GID
namespace drover::supervisor {

// Files in FOLDER, which the agent has made.
//
// The command's standard output and standard error are appended to the log. The agent punches
// holes where the master has it, and output is dropped while the rest exceeds SPOOL_BYTES.
inline constexpr char kLogFile[] = "log";
// A pipe that carries one byte for each order.
inline constexpr char kControlFile[] = "control";
inline constexpr char kTerminate = 'T';
inline constexpr char kKill = 'K';
inline constexpr char kOpenDoor = 'D';
// Its first line is the supervisor's process identifier, written before the command starts. A
// supervisor that finds it there starts nothing. The second line comes when every process has
// ended and all output is in the log: "KIND NUMBER STOPPED MESSAGE", where STOPPED is 1 if the
// command was asked to stop while it ran.
inline constexpr char kStatusFile[] = "status";
inline constexpr char kExited[] = "exited";
inline constexpr char kSignaled[] = "signaled";
inline constexpr char kNotFound[] = "not-found";
inline constexpr char kNotStarted[] = "not-started";

// On kOpenDoor, a copy of the supervisor connects to this SOCK_SEQPACKET socket in this folder, and
// reads one request, whose words each end with a NUL:
//
//   "port" NUMBER                     connects to it on the loopback address
//   "pipes" COMMAND...                runs it as the task's own command was run
//   "terminal" TERM ROWS COLUMNS COMMAND...
//
// It answers "+" with the descriptors (a socket; input, output and error; a terminal's master), or
// "-" and a message. A command's exit code follows as text. Hanging up hangs up on the command.
inline constexpr char kDoorFolder[] = "door";
inline constexpr char kDoorSocket[] = "socket";
inline constexpr int kDoorRequestBytes = 128 * 1024;

// Outside a container, the supervisor inherits this descriptor with a lock on the status file, and
// holds it for as long as it lives.
inline constexpr int kLockFd = 3;

}  // namespace drover::supervisor

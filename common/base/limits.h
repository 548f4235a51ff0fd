#pragma once

#include <cstddef>
#include <cstdint>

// Every limit on what users send. docs/reference/limits.md explains them.
namespace drover::limits {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

inline constexpr size_t kFileBytes = 2 * kMiB;
inline constexpr size_t kNesting = 64;
// These two are counted after aliases are expanded, over all documents of a file.
inline constexpr size_t kValues = 500'000;
inline constexpr size_t kExpandedBytes = 16 * kMiB;
inline constexpr size_t kDocuments = 1000;
inline constexpr size_t kDiagnostics = 200;
inline constexpr size_t kWarningsPerKind = 50;

inline constexpr int64_t kContextBytes = 128 * kMiB;
inline constexpr int64_t kContextEntries = 100'000;
inline constexpr int64_t kBucketCheckpointBytes = 1450 * kGiB;
// The files in one listing or download of a job's files.
inline constexpr size_t kListedFiles = 10'000'000;
// How many other tasks' saved files are restored when an attempt starts, and their total size.
inline constexpr int kPeersRestored = 256;
inline constexpr int64_t kPeerBytesRestored = 64 * kGiB;

inline constexpr size_t kNameBytes = 1024;
inline constexpr int kLabels = 256;
inline constexpr int kRoles = 1000;
inline constexpr int kTasksPerJob = 10'000;
inline constexpr int kSlots = 100'000;
inline constexpr int kSlotsPerAgent = 4096;
inline constexpr int kArraySize = 100'000;
inline constexpr size_t kSpecBytes = kMiB;
// Linux allows 128 KiB for one argument or variable.
inline constexpr size_t kVariableBytes = 120 * kKiB;
inline constexpr size_t kLiveJobs = 2'000'000;
inline constexpr int64_t kConcurrentTrials = 10'000;
inline constexpr int kRungs = 64;
inline constexpr int kDependencies = 1000;
// Models, requirements, their values and tolerations in one role's placement, all together.
inline constexpr int kPlacementEntries = 1000;
inline constexpr int kConstraintsPerRole = 16;
// In a job with constraints: its tasks, and the constraints that differ.
inline constexpr int kConstrainedTasks = 2048;
inline constexpr size_t kConstraintsPerJob = 256;
inline constexpr int kTopologyLevels = 8;
inline constexpr int kNamedResources = 32;
inline constexpr int64_t kNamedAmount = 1'000'000'000;
inline constexpr size_t kQueuesPerPool = 10'000;
inline constexpr int kQueueDepth = 16;

inline constexpr int kPodsPerJob = 1024;
inline constexpr int kContainersPerPod = 32;
// The size of one config map or secret, and the total size of the files or variables that a
// container gets from them.
inline constexpr size_t kEntriesBytes = kMiB;
inline constexpr size_t kResolvedBytes = 8 * kMiB;
inline constexpr size_t kObjects = 1'000'000;
inline constexpr int kFiringsPerCron = 1000;

// Users, groups, workspaces and agents' keys together.
inline constexpr size_t kDirectoryEntries = 200'000;
inline constexpr size_t kNoteBytes = 2 * kMiB;
inline constexpr int kProjects = 10'000;
inline constexpr int kTokensPerUser = 1000;
inline constexpr int kSecretsPerUser = 200;
inline constexpr size_t kSecretBytes = 32 * kKiB;
inline constexpr int kWebhooksPerWorkspace = 100;
inline constexpr size_t kMinPasswordBytes = 8;

inline constexpr size_t kTraceBytes = kGiB;
inline constexpr size_t kTraceNodes = 100'000;
inline constexpr size_t kTraceJobs = 5'000'000;

inline constexpr size_t kReportLineBytes = 256 * kKiB;
inline constexpr size_t kMetricNameBytes = 256;
inline constexpr int kMessageBytes = 16 * kMiB;
inline constexpr int64_t kGrpcBytes = 2 * kGiB;
// Logs, contexts and checkpoints travel in pieces of this size.
inline constexpr size_t kChunkBytes = 256 * kKiB;
// An operator's health checks on one agent.
inline constexpr size_t kCheckPrograms = 32;

inline constexpr size_t kPieceBytes = 64 * kKiB;

inline constexpr int kInputs = 32;
inline constexpr size_t kDiffBytes = 256 * kKiB;
inline constexpr size_t kRequirementsBytes = 512 * kKiB;
inline constexpr int kEventFiles = 1000;
// A larger record of an event file is skipped, and so is a longer line of output.
inline constexpr size_t kEventBytes = kMiB;
inline constexpr size_t kMetricLineBytes = 16 * kKiB;
inline constexpr int kPopulation = 1000;

inline constexpr int kEndpoints = 64;
inline constexpr int kHostPorts = 256;
inline constexpr int kSources = 1000;
inline constexpr int kLogPolicies = 64;
inline constexpr int kDraws = 100;

inline constexpr int kWaitingShown = 100;
inline constexpr int kInstances = 5000;
inline constexpr int kLogsPerStream = 1000;
inline constexpr int kCurves = 1000;
inline constexpr int kCurveBuckets = 200'000;

// A limit on concurrent use: for one caller, and for all callers together.
struct Concurrency {
  int per_caller;
  int all;
};
inline constexpr Concurrency kUnauthenticatedCalls = {256, 1024};
inline constexpr Concurrency kTunnelHandshakes = {256, 512};
inline constexpr Concurrency kHttpConnections = {5000, 20'000};
inline constexpr Concurrency kCalls = {64, 2048};
inline constexpr Concurrency kReads = {4, kCalls.all};
inline constexpr Concurrency kSubmissions = {1024, 4096};
inline constexpr Concurrency kStreams = {500, 3000};
inline constexpr Concurrency kClusterWatches = {16, 128};
inline constexpr Concurrency kUploads = {4, 8};
inline constexpr Concurrency kDownloads = {64, 256};
inline constexpr Concurrency kTunnels = {250, 1500};
// Connections and calls on the gRPC port, not counting those of agents. kGrpcCalls exceeds the sum
// of the limits on calls above.
inline constexpr int kGrpcConnections = 12'000;
inline constexpr int kGrpcCalls = 12'000;

// Bounds on the master's queues: events for the core, changes for one watcher, and logs that wait
// to be stored.
inline constexpr size_t kQueuedEvents = 50'000;
inline constexpr size_t kUnreadChanges = 250'000;
inline constexpr int64_t kQueuedLogBytes = 256 * kMiB;

// The defaults for one task: how much output may wait on its node, and what it may write in a day.
inline constexpr int64_t kSpoolBytes = kGiB;
inline constexpr int64_t kDailyLogBytes = 2 * kGiB;
inline constexpr int64_t kDailyMetrics = 50'000'000;

}  // namespace drover::limits

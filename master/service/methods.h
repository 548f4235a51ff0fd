#pragma once

// The calls of api.proto with their responses, apart from UploadContext and Attach. The
// request of each is named after it, and so is the method that handles it.
// clang-format off
#define DROVER_SUBMITTING_METHODS(X) \
  X(SubmitJob, SubmitResponse) \
  X(Apply, SubmitResponse) \
  X(ContinueExperiment, SubmitResponse) \
  X(Launch, SubmitResponse)

#define DROVER_UNARY_METHODS(X) \
  X(GetCluster, Cluster) \
  X(GetLink, Link) \
  X(ContinueJob, SubmitResponse) \
  X(GetStacks, GetStacksResponse) \
  X(AddTrial, Job) \
  X(Track, Done) \
  X(Control, ControlResponse) \
  X(Update, UpdateResponse) \
  X(Move, UpdateResponse) \
  X(SetQueue, Queue) \
  X(DeleteQueue, DeleteQueueResponse) \
  X(ListQueues, ListQueuesResponse) \
  X(SetAvailability, Agent) \
  X(GetUsage, GetUsageResponse) \
  X(ListHistory, ListHistoryResponse) \
  X(ListRuns, ListRunsResponse) \
  X(Explain, ExplainResponse) \
  X(GetObject, Object) \
  X(ListObjects, ListObjectsResponse) \
  X(DeleteObject, DeleteObjectResponse) \
  X(GetJob, GetJobResponse) \
  X(GetExperiment, GetExperimentResponse) \
  X(ListJobs, ListJobsResponse) \
  X(ListExperiments, ListExperimentsResponse) \
  X(ListAgents, ListAgentsResponse) \
  X(ListPools, ListPoolsResponse) \
  X(ListInstances, ListInstancesResponse) \
  X(ListMetrics, ListMetricsResponse) \
  X(ListMetricNames, ListMetricNamesResponse) \
  X(SampleMetric, SampleMetricResponse) \
  X(SampleActivity, SampleActivityResponse) \
  X(ListWaiting, ListWaitingResponse) \
  X(ListCheckpoints, ListCheckpointsResponse) \
  X(Login, Token) \
  X(Logout, Done) \
  X(SetUser, User) \
  X(SetGroup, Group) \
  X(DeleteGroup, Done) \
  X(ListUsers, ListUsersResponse) \
  X(ListGroups, ListGroupsResponse) \
  X(CreateToken, Token) \
  X(ListTokens, ListTokensResponse) \
  X(RevokeToken, Done) \
  X(RevokeAgent, Done) \
  X(SetWorkspace, Workspace) \
  X(DeleteWorkspace, Done) \
  X(ListWorkspaces, ListWorkspacesResponse) \
  X(SetProject, Project) \
  X(DeleteProject, Done) \
  X(Assign, Done) \
  X(CreateWebhook, Webhook) \
  X(DeleteWebhook, Done) \
  X(ListWebhooks, ListWebhooksResponse) \
  X(ListAudit, ListAuditResponse) \
  X(EditExperiment, Done) \
  X(DeleteExperiment, Done) \
  X(DeleteJob, Done) \
  X(SetSecret, Done) \
  X(ListSecrets, ListSecretsResponse) \
  X(ControlCheckpoint, Done) \
  X(PruneCheckpoint, PruneCheckpointResponse) \
  X(DeleteEvents, Done) \
  X(GetCheckpoint, Checkpoint) \
  X(Report, Done) \
  X(SetNote, Note) \
  X(ListNotes, ListNotesResponse) \
  X(GetSettings, Settings) \
  X(ListJournal, Journal) \
  X(Diagnose, Findings)

#define DROVER_STREAMING_METHODS(X) \
  X(Watch, WatchResponse) \
  X(WatchChanges, Done) \
  X(StreamLogs, LogChunk) \
  X(DownloadCheckpoint, Chunk) \
  X(DownloadEvents, Chunk) \
  X(ListFiles, ListFilesResponse) \
  X(DownloadFiles, Chunk) \
  X(DownloadContext, Chunk)
// clang-format on

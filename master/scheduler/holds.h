#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "master/scheduler/fit.h"
#include "master/scheduler/state.h"

// Room that is kept for waiting jobs, and what that leaves for the others.
namespace drover::scheduler {

// Adds one task of `ask` to the hold, on `node`.
void AddHeldTask(State& state, Hold& hold, NodeId node, const Ask& ask);
// Returns the resources that one more task of the hold would take on the node.
Resources NeedOn(const Hold& hold, NodeId node, const Ask& ask);
void ClearHeldTasks(State& state, Hold& hold);
// Ends the job's nomination or reservation, if it has one. The job keeps waiting.
void DropHold(State& state, Job& job);
// Makes `hold`, which must have all its tasks, the job's nomination.
void Nominate(State& state, Job& job, std::unique_ptr<Hold> hold);

// Whether the hold's nodes meet its job's constraints, now that peers may have come or gone.
bool StillMeetsConstraints(State& state, const Hold& hold);

// Fits a request into the cluster as it is, with the running tasks as its peers.
std::vector<Grant> FitNow(State& state, const Request& request, RoomView view);

// The room on a node once the jobs that are stopping have left.
Room RoomSoon(State& state, NodeId node);
// Takes the hold's tasks on a node from `room`, and adds them to `grants`. False if they do not
// fit.
bool TakeHeldRoom(State& state, const Hold& hold, NodeId node, Room& room,
                  std::vector<Grant>& grants);

// Decides which room and quota one waiting job may use, given the holds of other jobs.
class Access {
 public:
  Access(State& state, const Job& job) : state_(state), job_(job) {}

  // Lets the job use the reservations that it can borrow, from now on.
  void AllowBorrowing() { borrowing_ = true; }
  // For a nominated job that looks for other room: later nominations restrict it too.
  void RespectAllNominations() { all_nominations_ = true; }
  // The last hold that restricted the job, or null, and whether any such hold could be borrowed.
  const Hold* obstacle() const { return obstacle_; }
  bool could_borrow() const { return could_borrow_; }

  // Subtracts from `room` the holds on the node that the job must respect, and `own` if it is set.
  void Restrict(NodeId node, Room& room, const Hold* own = nullptr);
  // Returns the room that the job may use on the node. This makes Access a RoomView for Fit.
  const Room& operator()(NodeId node);
  // Returns the limit that `need` would exceed, if any. With `soon`, stopping jobs count as gone.
  std::optional<Shares::Excess> Exceeds(const Resources& need, bool soon);

  // Records which reservations the job borrows from by starting on `grants`. `run` is the job's.
  void Borrow(const std::vector<Grant>& grants, Job::Run& run);

 private:
  enum class Restriction { kNone, kEndsInTime, kBorrowable, kStrict };
  Restriction RestrictionBy(Hold& hold) const;
  bool Respects(Hold& hold);

  State& state_;
  const Job& job_;
  bool borrowing_ = false;
  bool all_nominations_ = false;
  bool could_borrow_ = false;
  const Hold* obstacle_ = nullptr;
  Room scratch_;
};

// Whether the hold's tasks on the node will fit once the jobs that are stopping have left.
bool HasHeldRoom(State& state, Access& access, const Hold& hold, NodeId node);

}  // namespace drover::scheduler

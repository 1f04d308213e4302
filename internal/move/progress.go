package move

import (
	v1 "k8s.io/api/core/v1"
)

// Result is what has become of a move. The values are metric labels, and so part of the API.
type Result string

// The values of Result.
const (
	Begun Result = "begun"
	// Resumed is a move that another process, or an earlier run, began.
	Resumed Result = "resumed"
	// Waiting is an open move that has a new cause to wait for.
	Waiting  Result = "waiting"
	Finished Result = "finished"
	Undone   Result = "undone"
	// EndedElsewhere is a move whose pod someone else has evicted, deleted or handed back.
	EndedElsewhere Result = "ended_elsewhere"
	// LeftOpen is a move that can be neither finished nor undone for now. The next run, or the scheduler, ends it.
	LeftOpen Result = "left_open"
	// Denied is a move that was given up before it had any effect: a policy denied it, or its requests kept failing.
	Denied Result = "refused"
	// Failed is a restart whose new pod has not proved itself. The old one is gone by then.
	Failed Result = "failed"
	// Unwatched is a restart that was stopped after its eviction. Its controller carries on.
	Unwatched Result = "unwatched"
)

// Progress is how far a move has come.
type Progress struct {
	// Result is empty while the move is open.
	Result Result
	// IsPlaced is whether the next move may begin. It is true once the new pod has its node, and while a step keeps failing.
	IsPlaced bool
	// Why is set for Undone and Failed, and for an open move that waits for something known. For Denied, it is the error.
	Why string
	// The rest is set for Finished. Ready and Wanted count the workload's pods just before
	// the eviction, the old one included.
	Evicted, Replacement *v1.Pod
	Ready, Wanted        int
}

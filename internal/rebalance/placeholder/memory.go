package placeholder

import (
	"encoding/json"
	"maps"
	"time"
)

// memoryAnnotation is on the template. The memory must outlast the controller's pod, which may
// be evicted by the very consolidation that it is to remember.
const memoryAnnotation = "spreadpack.io/back-off"

const (
	// A loss is when a workload wins a zone and loses it again, within holdsFor of its last request for a node.
	// Rollouts and outages can cause a few losses in a row. After mostLosses the workload rests, which
	// means that no node is requested for it, and rest is how long that lasts.
	holdsFor   = 12 * time.Hour
	mostLosses = 3
	rest       = 7 * 24 * time.Hour
	// A miss is a placeholder that has timed out or was denied. Its place is then paused for
	// firstPause, and for twice as long after each further miss, up to longestPause.
	firstPause   = 15 * time.Minute
	longestPause = 4 * time.Hour
	// mostEntries keeps the memory below the size that annotations may have.
	mostEntries = 1000
)

// memory is the back-off state. It records how earlier requests for nodes have ended, so that
// the controller does not have an autoscaler add and remove the same node over and over.
type memory struct {
	// Asks has, by workload, the last request for a node. Count is the workload's losses before that request.
	Asks map[string]streak `json:"asks,omitempty"`
	// Misses counts, by place, the requests that have failed.
	Misses map[string]streak `json:"misses,omitempty"`
	// Rests has the workloads for which no node is requested, and the nodes and instance types that are not traded.
	Rests map[string]streak `json:"rests,omitempty"`

	now time.Time
}

// A streak counts what has happened several times in a row.
type streak struct {
	Count int       `json:"count,omitempty"`
	Last  time.Time `json:"last"`
	// Won and Had are used only in Asks. Had is how many zones the workload had at the request.
	// Won is the most that it has had since, and stays 0 until that exceeds Had.
	Won int `json:"won,omitempty"`
	Had int `json:"had,omitempty"`
}

// readMemory parses the annotation's text, and drops the entries that have expired. Text that cannot be
// parsed counts as an empty memory, which at worst costs a few more tries.
func readMemory(text string, now time.Time) *memory {
	var stored memory
	_ = json.Unmarshal([]byte(text), &stored)
	recent := func(streaks map[string]streak, age time.Duration) map[string]streak {
		kept := map[string]streak{}
		maps.Copy(kept, streaks)
		maps.DeleteFunc(kept, func(_ string, s streak) bool { return now.Sub(s.Last) >= age })
		return kept
	}
	return &memory{
		// A request for a node is kept for as long as losing the zone again would count against its workload.
		Asks: recent(stored.Asks, holdsFor),
		// A miss is a failed request, and each in a row doubles the pause before the next. So it must be kept beyond
		// its pause, or the next miss would count as the first.
		Misses: recent(stored.Misses, 2*longestPause),
		Rests:  recent(stored.Rests, rest),
		now:    now.UTC().Truncate(time.Second),
	}
}

// String returns the JSON that is stored in the annotation.
func (m *memory) String() string {
	text, _ := json.Marshal(m) // It has only strings, numbers and times.
	return string(text)
}

// isFull reports whether the memory has no room for another entry. Requests that need a new entry then
// wait, because dropping an older entry could let its node come and go again.
func (m *memory) isFull() bool { return len(m.Asks)+len(m.Rests) >= mostEntries }

// rest starts a week without requests for a workload, or without trades for a node or an instance type.
// For a workload, count is the number of losses that led to the rest.
func (m *memory) rest(name string, count int) {
	m.Rests[name] = streak{Count: count, Last: m.now}
	delete(m.Asks, name)
}

// losses returns how many times in a row a workload has won a zone and lost it again. zones is how many it covers now.
func (m *memory) losses(workload string, zones int) int {
	ask := m.Asks[workload]
	losses := ask.Count
	// Count has only the losses before the last request, so a loss since then is added here.
	if zones < ask.Won {
		losses++
	}
	return max(losses, m.Rests[workload].Count)
}

// noteAsk records that a node has been requested for a workload that covers the given number of zones.
func (m *memory) noteAsk(workload string, zones int) {
	m.Asks[workload] = streak{Count: m.losses(workload, zones), Last: m.now, Had: zones}
	delete(m.Rests, workload)
}

// noteZones records the most zones that a workload has covered since its last request for a node,
// so that losses can tell when one is gone again. It ignores a workload that has made no request.
func (m *memory) noteZones(workload string, zones, replicas int) {
	ask, hasAsked := m.Asks[workload]
	if !hasAsked {
		return
	}
	if zones > ask.Had {
		ask.Won = max(ask.Won, zones)
	}
	// Scaling down is no loss: a workload that goes from 3 replicas to 2 cannot keep 3 zones.
	ask.Won = min(ask.Won, replicas)
	m.Asks[workload] = ask
}

// noteMiss records one more failed request for a node in the place, which starts a pause.
func (m *memory) noteMiss(p place) {
	m.Misses[p.String()] = streak{Count: m.Misses[p.String()].Count + 1, Last: m.now}
}

// pauseAt returns how long no node is requested in a place after its last miss: 15 minutes after
// the first miss, then 30, 60 and so on, up to longestPause.
func (m *memory) pauseAt(p place) time.Duration {
	// The cap keeps the shift from overflowing.
	const maxDoublings = 10
	misses := m.Misses[p.String()].Count
	if misses <= 0 {
		return 0
	}
	return min(firstPause<<min(misses-1, maxDoublings), longestPause)
}

// isPaused reports whether the pause after the place's last miss is still running.
func (m *memory) isPaused(p place) bool {
	return m.now.Before(m.Misses[p.String()].Last.Add(m.pauseAt(p)))
}

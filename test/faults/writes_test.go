package faults

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

// A job is a command, on a cluster in which it has some work to do.
type job struct {
	setUp func(*scene)
	start func(*scene, fault) *program
	// writes is the most that it makes when nothing goes wrong.
	writes     int32
	expectDone func(*scene)
}

var jobs = map[string]job{
	"rebalance": {
		setUp: func(s *scene) { s.deploy("web", ours, 2) },
		start: func(s *scene, f fault) *program { return s.rebalance(f) },
		// The mark, the eviction, and an Event for each. Depending on which pod moves, the other gets a new deletion cost.
		writes: 5,
		expectDone: func(s *scene) {
			s.expectZones("web", map[string]int{"a": 1, "b": 1})
			s.expectNoDip(1)
		},
	},
	"a drain that moves": {
		setUp: func(s *scene) { s.deploy("web", stock, 1) },
		start: func(s *scene, f fault) *program { return s.drain(f, "a-1") },
		// The cordon, the mark, a note on the new pod, the eviction, and two Events.
		writes: 6,
		expectDone: func(s *scene) {
			s.expectZones("web", map[string]int{"b": 1})
			s.expectNoDip(1)
		},
	},
	"a drain that restarts": {
		setUp: func(s *scene) { s.database("db", 3) },
		start: func(s *scene, f fault) *program { return s.drain(f, "a-1", "--allow=restart") },
		// The cordon, then a claim, an eviction and an Event for each pod, and the end of the node's debt.
		writes: 11,
		expectDone: func(s *scene) {
			s.expectZones("db", map[string]int{"b": 3})
			s.expectOneAtATime(3)
		},
	},
}

// atEachWrite plays every job once for each of its writes. run must leave the job done.
func atEachWrite(t *testing.T, run func(s *scene, j job, isStruck func(call) bool)) {
	t.Parallel()
	for name, j := range jobs {
		for n := int32(1); n <= j.writes; n++ {
			playCase(t, fmt.Sprintf("%s, write %d", name, n), func(s *scene) {
				j.setUp(s)
				s.addZones("b")
				run(s, j, nthWrite(n))
				j.expectDone(s)
			})
		}
	}
}

// The tests below would miss a write that a job has gained.
func TestTheJobsMakeNoMoreWritesThanAreCounted(t *testing.T) {
	t.Parallel()
	for name, j := range jobs {
		playCase(t, name, func(s *scene) {
			j.setUp(s)
			s.addZones("b")
			var writes []string
			j.start(s, func(c call, send func() (*http.Response, error)) (*http.Response, error) {
				if c.isWrite {
					writes = append(writes, c.what)
				}
				return send()
			}).expectExit(0)
			if len(writes) > int(j.writes) {
				s.t.Errorf("it wrote %q, want at most %d writes", writes, j.writes)
			}
			j.expectDone(s)
		})
	}
}

func TestAWriteThatFailsOnceIsRepeated(t *testing.T) {
	atEachWrite(t, func(s *scene, j job, isStruck func(call) bool) {
		j.start(s, failing(http.StatusInternalServerError, isStruck)).expectExit(0)
	})
}

func TestAWriteWhoseAnswerIsLostIsMadeOnce(t *testing.T) {
	atEachWrite(t, func(s *scene, j job, isStruck func(call) bool) {
		j.start(s, unanswered(isStruck)).expectExit(0)
	})
}

func TestARunRidesOutAnOutageOfTheAPIServer(t *testing.T) {
	atEachWrite(t, func(s *scene, j job, isStruck func(call) bool) {
		j.start(s, outage(45*time.Second, isStruck)).expectExit(0)
	})
}

func TestTheNextRunCompletesOneThatWasKilled(t *testing.T) {
	atEachWrite(t, func(s *scene, j job, isStruck func(call) bool) {
		started := make(chan *program, 1)
		killed := j.start(s, func(c call, send func() (*http.Response, error)) (*http.Response, error) {
			if isStruck(c) {
				(<-started).kill()
				return nil, errKilled
			}
			return send()
		})
		started <- killed
		killed.wait()

		j.start(s, noFault).expectExit(0)
	})
}

func TestAWriteThatArrivesLateDoesNoHarm(t *testing.T) {
	atEachWrite(t, func(s *scene, j job, isStruck func(call) bool) {
		j.start(s, func(c call, send func() (*http.Response, error)) (*http.Response, error) {
			if !isStruck(c) {
				return send()
			}
			time.AfterFunc(5*time.Second, func() {
				if answer, err := send(); err == nil {
					answer.Body.Close()
				}
			})
			return status(http.StatusGatewayTimeout)
		}).expectExit(0)
	})
}

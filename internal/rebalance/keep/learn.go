package keep

import (
	"cmp"
	"math"
	"slices"
)

// A Shortage is what a set has turned out to lack, although its sums were large enough.
type Shortage struct {
	// Among is the machines that would help, and Missing how much more of them it takes.
	Among   *Group
	Missing Amount
	// Held has what each of the set's machines held when it took no more. It may be empty.
	Held map[int]Amount
}

// Join adds to s the shortage of other pods that wait for the same machines.
func (s *Shortage) Join(other Shortage) {
	// Resources add up, but numbers of machines do not. Pods that a rule keeps apart from their own peers can share a
	// machine with the others.
	machines := max(s.Missing[machinesAt], other.Missing[machinesAt])
	s.Missing.Add(&other.Missing, 1)
	s.Missing[machinesAt] = machines
	if len(s.Held) == 0 {
		s.Held = other.Held
	}
}

// A Lesson records that the set Of has turned out to have a Shortage. Any later set must have more of what was short: by
// the missing amount, or by the share Margin if that is more.
type Lesson struct {
	Shortage
	Of     Set
	Margin float64
}

// Taught returns a copy of the problem with one more need for each lesson. A lesson names a set of machines that has
// proved too small, and its need asks for more than that set has, so that the set is never proposed again.
//
// Plain sums assume that every machine can be filled to the brim, which a scheduler does not manage. So these needs count
// a machine's CPU and memory as "filled": only as much as machines of its size have been seen to hold. That turns the
// search to the sizes that the scheduler fills well.
func (p *Problem) Taught(lessons []Lesson) *Problem {
	next := &Problem{Machines: p.withFillings(lessons), Needs: slices.Clip(p.Needs)}
	for _, lesson := range lessons {
		// has is the room of the failed set, on those of its machines that are in the group that was short.
		var has Amount
		for machine, isKept := range lesson.Of {
			if isKept && p.Serves(machine, lesson.Among) {
				has.Add(&next.Machines[machine].Room, 1)
			}
		}
		// An Amount has entries for both nominal and filled CPU and memory. Ask for what is missing in the filled ones.
		missing := lesson.Missing
		missing[filledCPUAt] = missing[cpuAt]
		missing[filledMemoryAt] = missing[memoryAt]
		missing[cpuAt] = 0
		missing[memoryAt] = 0
		need := Need{Among: lesson.Among}
		for resource := range missing {
			// Only the resources that were short are asked for, so the others may be traded for them. With 100 CPUs, 1
			// missing and a margin of 2%, the need is for 102.
			if missing[resource] > 0 {
				need.Wanted[resource] = has[resource] + max(missing[resource], int64(lesson.Margin*float64(has[resource])))
			}
		}
		next.Needs = append(next.Needs, need)
	}
	return next
}

// A filling is what some full machines held, and what they had room for.
type filling struct{ held, room Amount }

// with returns the filling with one more machine added, which held so much of so much room.
func (f filling) with(held, room Amount) filling {
	f.held.Add(&held, 1)
	f.room.Add(&room, 1)
	return f
}

// of returns how much of the resource at a machine with the given room can be expected to hold. If the full machines held
// 6 of their 8 CPUs, one of 4 CPUs is expected to hold 3. With nothing to go by, it is expected to hold all of its room.
func (f filling) of(room Amount, at int) int64 {
	if f.held[at] <= 0 || f.room[at] <= 0 {
		return room[at]
	}
	return int64(math.Ceil(float64(room[at]) * float64(f.held[at]) / float64(f.room[at])))
}

// withFillings returns a copy of the machines in which Room also has the CPU and memory that each can be expected to hold.
// That goes by how full the machines of its size got in the lessons. For a size that is in no lesson, it goes by all the
// sizes together.
func (p *Problem) withFillings(lessons []Lesson) []Machine {
	var overall filling
	bySize := map[Amount]filling{}
	for _, lesson := range lessons {
		for machine, held := range lesson.Held {
			room := p.Machines[machine].Room
			bySize[room.rounded()] = bySize[room.rounded()].with(held, room)
			overall = overall.with(held, room)
		}
	}
	machines := slices.Clone(p.Machines)
	for i, m := range machines {
		f := cmp.Or(bySize[m.Room.rounded()], overall)
		machines[i].Room[filledCPUAt] = f.of(m.Room, cpuAt)
		machines[i].Room[filledMemoryAt] = f.of(m.Room, memoryAt)
	}
	return machines
}

package keep

import (
	"fmt"
	"slices"
)

// A Ledger follows how much the kept machines have beyond each need, as machines are given up and taken back.
type Ledger struct {
	Kept Set

	machines []Machine
	needs    []Need
	// needsOf lists, by machine, the needs that it helps to meet.
	needsOf [][]int
	// classes is the machines that can stand in for one another, and classOf is by machine.
	classes [][]int
	classOf []int

	// spare is, by need, what the kept machines have beyond it. keptIn counts the kept machines of each class.
	spare  []Amount
	keptIn []int
}

// Ledger starts a ledger in which the machines of the given set are kept. It does not change that set.
func (p *Problem) Ledger(kept Set) *Ledger {
	l := &Ledger{Kept: make(Set, len(kept)), machines: p.Machines, needs: withoutImplied(p.Needs)}
	l.findNeeds()
	l.classify()
	l.spare = make([]Amount, len(l.needs))
	l.keptIn = make([]int, len(l.classes))
	// What a need has to spare is the room of its kept machines, which Keep adds up, less what it wants.
	for machine, isKept := range kept {
		l.Keep(machine, isKept)
	}
	for n := range l.needs {
		l.spare[n].Add(&l.needs[n].Wanted, -1)
		// Giving up machines cannot cure what the set already lacks, so a deficit counts as nothing to spare. A machine
		// that has none of the lacking resource may then still be given up.
		l.spare[n] = l.spare[n].AtLeast(Amount{})
	}
	return l
}

// findNeeds fills in needsOf: for each machine, the needs that it helps to meet, in rising order.
func (l *Ledger) findNeeds() {
	l.needsOf = make([][]int, len(l.machines))
	for n, need := range l.needs {
		for _, machine := range need.Among.Members {
			l.needsOf[machine] = append(l.needsOf[machine], n)
		}
	}
	// A new machine is in no group. It serves the needs that all existing machines of its kind serve, which are worked out
	// once for each kind.
	byKind := map[*Group][]int{}
	for machine, m := range l.machines {
		if m.Like == nil {
			continue
		}
		if _, isKnown := byKind[m.Like]; !isKnown {
			// A need that all machines of the kind serve must be among those of its first machine.
			ofFirst := slices.Clone(l.needsOf[m.Like.Members[0]])
			byKind[m.Like] = slices.DeleteFunc(ofFirst, func(n int) bool { return !l.needs[n].Among.hasAll(m.Like) })
		}
		l.needsOf[machine] = byKind[m.Like]
	}
}

// classify sorts the machines into classes that can stand in for one another. The machines of a class have the same price
// and nearly the same room, and serve the same needs.
func (l *Ledger) classify() {
	type traits struct {
		Machine
		needs string
	}
	classes := map[traits]int{}
	for machine, m := range l.machines {
		key := traits{Machine: Machine{Price: m.Price, Room: m.Room.rounded(), Like: m.Like}}
		// Like is nil for an existing machine, whose needs go into the key as text, since a key can hold no slice.
		// For a new machine, Like is its kind, and all of one kind serve the same needs.
		if m.Like == nil {
			key.needs = fmt.Sprint(l.needsOf[machine])
		}
		if _, isKnown := classes[key]; !isKnown {
			classes[key] = len(l.classes)
			l.classes = append(l.classes, nil)
		}
		l.classes[classes[key]] = append(l.classes[classes[key]], machine)
		l.classOf = append(l.classOf, classes[key])
	}
}

// clone returns a copy in which machines can be kept and given up without changing l.
func (l *Ledger) clone() *Ledger {
	c := *l
	c.Kept = slices.Clone(l.Kept)
	c.spare = slices.Clone(l.spare)
	c.keptIn = slices.Clone(l.keptIn)
	return &c
}

// Keep records whether a machine is kept, and updates what each of its needs has to spare.
func (l *Ledger) Keep(machine int, isKept bool) {
	if l.Kept[machine] == isKept {
		return
	}
	l.Kept[machine] = isKept
	sign := -1
	if isKept {
		sign = 1
	}
	l.keptIn[l.classOf[machine]] += sign
	for _, n := range l.needsOf[machine] {
		l.spare[n].Add(&l.machines[machine].Room, int64(sign))
	}
}

// ClassOf returns a number that is the same for machines which can stand in for one another.
func (l *Ledger) ClassOf(machine int) int { return l.classOf[machine] }

// CanSpare reports whether all needs would be met without a kept machine.
func (l *Ledger) CanSpare(machine int) bool { return l.needFor(machine) == nil }

// Duty returns the purpose of the first need that would go unmet without a kept machine. It is empty if that need is
// room for running pods, or if the machine can be spared.
func (l *Ledger) Duty(machine int) string {
	if need := l.needFor(machine); need != nil {
		return need.Purpose
	}
	return ""
}

// needFor returns the first need that would go unmet without a kept machine, or nil.
func (l *Ledger) needFor(machine int) *Need {
	for _, n := range l.needsOf[machine] {
		if !l.spare[n].Covers(&l.machines[machine].Room) {
			return &l.needs[n]
		}
		if l.needs[n].OutlastsOne && !l.outlastsAnother(n, machine) {
			return &l.needs[n]
		}
	}
	return nil
}

// outlastsAnother reports whether need number n would still be met if the machine were given up, and any one other kept
// machine were then lost.
func (l *Ledger) outlastsAnother(n, machine int) bool {
	givenUp := &l.machines[machine].Room
	// The machines of a class are alike, so the first stands for whichever of them is lost.
	for class, members := range l.classes {
		// others counts the class's kept machines, without the one that is given up.
		others := l.keptIn[class]
		if class == l.classOf[machine] {
			others--
		}
		if _, serves := slices.BinarySearch(l.needsOf[members[0]], n); !serves || others <= 0 {
			continue
		}
		for resource, lost := range &l.machines[members[0]].Room {
			// Only the resources that the machine has, and the need asks for, count. A machine with no GPU is not kept
			// because the GPUs could not outlast a loss.
			if givenUp[resource] > 0 && l.spare[n][resource] < givenUp[resource]+lost && l.needs[n].Wanted[resource] > 0 {
				return false
			}
		}
	}
	return true
}

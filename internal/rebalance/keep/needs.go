package keep

import (
	"cmp"
	"maps"
	"slices"
)

// A Need is an amount that the kept machines of a group must have between them.
type Need struct {
	// Purpose is empty for the room that running pods need.
	Purpose string
	Among   *Group
	Wanted  Amount
	// OutlastsOne is whether they must still have it once any one of them is lost.
	OutlastsOne bool
}

// A Tally is the requests of some pods, by the machines that those can use.
type Tally map[*Group]*Amount

// Add counts a number of pods with the same request, which can use the machines of g. It leaves out pods that can use no
// machine, since no choice would help them.
func (t Tally) Add(g *Group, request Amount, pods int) {
	if len(g.Members) > 0 {
		t[g] = cmp.Or(t[g], new(Amount))
		t[g].Add(&request, int64(pods))
	}
}

// Groups returns the tally's groups in the order in which the fleet has made them, so that results do not depend on a
// map's order.
func (t Tally) Groups() []*Group {
	return slices.SortedFunc(maps.Keys(t), func(a, b *Group) int { return a.id - b.id })
}

// NeedsOf returns a need for each group of a tally, and one for all of them together. A group must also hold the pods of
// the groups within it. If pods ask for 3 CPUs in zone a, and others for 5 CPUs anywhere, then zone a needs 3 and the
// whole cluster 8.
func (f *Fleet) NeedsOf(t Tally) (needs []Need) {
	// Each of wholes gets a need, which adds up the parts that lie within it. The wholes are the tally's own groups, and
	// their union if that is not one of them.
	parts := t.Groups()
	wholes := parts
	if all := f.UnionOf(parts); len(parts) > 0 && t[all] == nil {
		wholes = append(slices.Clip(parts), all)
	}
	for _, whole := range wholes {
		need := Need{Among: whole}
		for _, part := range parts {
			if whole == part || whole.hasAll(part) {
				need.Wanted.Add(t[part], 1)
			}
		}
		needs = append(needs, need)
	}
	return needs
}

// withoutImplied returns the needs without each one that asks no more than an earlier need of the same group.
func withoutImplied(needs []Need) (rest []Need) {
	known := map[*Group][]Need{}
	for _, n := range needs {
		implies := func(earlier Need) bool {
			isAsStrict := earlier.OutlastsOne || !n.OutlastsOne
			return isAsStrict && earlier.Wanted.Covers(&n.Wanted)
		}
		if !slices.ContainsFunc(known[n.Among], implies) {
			known[n.Among] = append(known[n.Among], n)
			rest = append(rest, n)
		}
	}
	return rest
}

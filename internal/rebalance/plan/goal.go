package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// goals lists every goal, highest priority first. A lower goal never costs a higher one anything.
var goals = []Goal{drainsGoal{}, spreadGoal{}, nodesGoal{}, tenantsGoal{}}

// Drains unblocks others' drains, Spread gives workloads their zones and pools, and Nodes empties nodes.
var (
	Drains Goal = drainsGoal{}
	Spread Goal = spreadGoal{}
	Nodes  Goal = nodesGoal{}
)

// A Goal is something that pods are moved for.
type Goal interface {
	Traits() Traits
	// pursue goes over the cluster once, and attempts each gain that it finds. A gain must
	// improve a figure that no lower goal can worsen, or the search would never end.
	pursue(ctx context.Context, s *search) error
	// left returns what has kept the goal from being reached, once the search is over.
	left(s *search) []Left
}

// Traits is all that the rest of SpreadPack needs to know of a goal.
type Traits struct {
	// Goal is its name in flags, metrics and JSON, and so part of the API.
	Goal      string `json:"goal"`
	IsDefault bool   `json:"-"`
	// IsUrgent is whether it protects workloads, instead of saving room. Only such a goal
	// may use a reluctant node, and be pursued while the cluster is short of room.
	IsUrgent bool `json:"-"`
	// EmptiesNode is whether a gain is lost if any other pod comes to its node.
	EmptiesNode bool `json:"-"`
	// IsDrain is whether its pods must leave their nodes, to any other and without delay.
	IsDrain bool `json:"-"`
}

// AllGoals returns the goals, highest first.
func AllGoals() []Goal { return slices.Clone(goals) }

// DefaultGoals returns the goals that are pursued unless the user names others.
func DefaultGoals() []Goal {
	return slices.DeleteFunc(AllGoals(), func(goal Goal) bool { return !goal.Traits().IsDefault })
}

// Names returns the names of some goals.
func Names(goals []Goal) (names []string) {
	for _, goal := range goals {
		names = append(names, goal.Traits().Goal)
	}
	return names
}

// ParseGoals returns the goals with the given names, highest priority first. others lists further names that are valid but
// give no Goal, since the caller pursues those by itself. An unknown name is an error, and so is no name at all.
func ParseGoals(names []string, others ...string) ([]Goal, error) {
	known := append(Names(goals), others...)
	wanted := sets.New[string]()
	choices := "choose from " + strings.Join(known[:len(known)-1], ", ") + " and " + known[len(known)-1]
	for _, name := range names {
		if !slices.Contains(known, strings.TrimSpace(name)) {
			return nil, fmt.Errorf("there is no goal %q; %s", name, choices)
		}
		wanted.Insert(strings.TrimSpace(name))
	}
	if wanted.Len() == 0 {
		return nil, errors.New("no goal is given; " + choices)
	}
	return slices.DeleteFunc(AllGoals(), func(goal Goal) bool { return !wanted.Has(goal.Traits().Goal) }), nil
}

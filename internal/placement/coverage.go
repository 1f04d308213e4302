package placement

import (
	"math"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Coverage is how a workload's replicas lie over one kind of domain: zones, pools or nodes.
type Coverage struct {
	Covered int `json:"covered"`
	// Reachable counts the domains within reach, full or not, and any others that have a replica.
	Reachable int `json:"reachable"`
	// LeftAfterWorst is the replicas left if the domain with the most is lost.
	LeftAfterWorst int `json:"leftAfterWorst"`
}

// IsShort reports whether a workload with this many replicas could cover more domains than it does.
func (c Coverage) IsShort(replicas int) bool {
	return replicas > 1 && c.Reachable > 1 && c.Covered < min(replicas, c.Reachable)
}

// A cover counts replicas by the domain that they are in. Those in no domain count
// under "". They cover nothing, and may be lost along with any domain.
type cover struct {
	reachable sets.Set[string]
	// replicas never has a count of zero.
	replicas map[string]int
}

func (c cover) add(domain string, replicas int) {
	c.replicas[domain] += replicas
	if c.replicas[domain] == 0 {
		delete(c.replicas, domain)
	}
}

// withinReach returns how many domains are reachable. "" is not a domain.
func (c cover) withinReach() int { return c.reachable.Len() - int(bit(c.reachable.Has(""))) }

// covered returns how many domains have a replica. "" is not a domain.
func (c cover) covered() int { return len(c.replicas) - int(bit(c.replicas[""] > 0)) }

// fullest returns the most replicas that any one domain has. Here the replicas in no domain count as one domain.
func (c cover) fullest() (most int) {
	for _, replicas := range c.replicas {
		most = max(most, replicas)
	}
	return most
}

// coverage sums the counts up. For example, replicas of {a: 2, b: 1, "": 1} cover 2 domains, and 1 replica is left
// after the worst loss: that of a, and with it of the replica in no domain.
func (c cover) coverage() Coverage {
	result := Coverage{Covered: c.covered(), Reachable: c.withinReach()}
	var worst int
	for domain, replicas := range c.replicas {
		if domain == "" {
			continue
		}
		worst = max(worst, replicas)
		result.LeftAfterWorst += replicas
		// A domain that has a replica counts as reachable even if no new pod could go there, so Covered never exceeds Reachable.
		if !c.reachable.Has(domain) {
			result.Reachable++
		}
	}
	result.LeftAfterWorst -= worst
	return result
}

// gain returns by how much the number of covered domains changes if one replica moves between two domains. That is
// -1, 0 or 1.
func (c cover) gain(from, to string) int32 {
	if from == to {
		return 0
	}
	coversNew := to != "" && c.replicas[to] == 0
	emptiesOld := from != "" && c.replicas[from] == 1
	return bit(coversNew) - bit(emptiesOld)
}

// skew returns the difference between the fullest domain within reach and the emptiest.
func (c cover) skew() int {
	most, fewest := 0, math.MaxInt
	for domain := range c.reachable {
		if domain != "" {
			most = max(most, c.replicas[domain])
			fewest = min(fewest, c.replicas[domain])
		}
	}
	// With no domain in reach, fewest is still MaxInt, and min makes the result 0.
	return most - min(most, fewest)
}

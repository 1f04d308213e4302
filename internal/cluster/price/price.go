// Package price says what each node costs.
package price

import (
	"cmp"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

const (
	// Annotation gives one node its price for an hour.
	Annotation = "spreadpack.io/hourly-price"
	// viewerLabel is the same, as the program eks-node-viewer reads it.
	viewerLabel = "eks-node-viewer/instance-price"
)

// Hourly is a price in millionths, so that sums of equal prices are equal.
type Hourly int64

const million = 1e6

// Float returns the price in whole units.
func (h Hourly) Float() float64 { return float64(h) / million }

// Prices is what a cluster's nodes cost.
type Prices struct {
	// Currency is a sign, such as $. It is empty if no node has a price. The figures
	// are then only weights, and must not be shown as money.
	Currency string
	// Guessed names the nodes that have no price though others do.
	Guessed []string

	byNode map[string]Hourly
}

// Of returns a node's price.
func (p *Prices) Of(node *v1.Node) Hourly { return p.byNode[node.Name] }

// Sum returns the price of some nodes.
func (p *Prices) Sum(nodes []*v1.Node) (sum Hourly) {
	for _, node := range nodes {
		sum += p.Of(node)
	}
	return sum
}

// Find returns the prices of the nodes. A node with no stated price gets a guess by its size, which is noted in the
// world. The list may be nil. A row that is faulty, or in another currency, counts as missing.
func Find(w *world.World, nodes []*v1.Node, list *List) *Prices {
	list = cmp.Or(list, &List{})
	if err := list.Check(nodes); err != nil {
		w.Note("A price is ignored: %v.", err)
	}
	currency := list.currencyOf(list.usedBy(nodes))
	p := &Prices{byNode: map[string]Hourly{}}
	var unpriced []*v1.Node
	// A node's weight is what its size would cost at standard rates. These add up the prices and the weights of the
	// priced nodes, whose ratio is the rate for guessing the others.
	var paid, weighed float64
	for _, node := range nodes {
		price, found := stated(w, node, list.quoteFor(node), currency)
		if !found {
			unpriced = append(unpriced, node)
			continue
		}
		p.byNode[node.Name] = price
		p.Currency = currency
		// A machine with the price 0 is paid for already, and says nothing of what the others cost.
		if price > 0 {
			paid += float64(price)
			weighed += weight(node, cardsOf(node))
		}
	}
	// With no price to go by, take each node's weight as its price.
	rate := float64(million)
	if weighed > 0 {
		rate = paid / weighed
	}
	for _, node := range unpriced {
		p.byNode[node.Name] = p.guess(node, list.quoteFor(node), rate)
		// Currency is set only if some node has a stated price. Otherwise all figures are weights, and none is a
		// guess.
		if p.Currency != "" {
			p.Guessed = append(p.Guessed, node.Name)
		}
	}
	slices.Sort(p.Guessed)
	p.noteGuesses(w, unpriced, list)
	list.noteGaps(w, nodes)
	return p
}

// stated returns the price that is stated for a node, and whether there is one. It takes the rows of the quote if
// they are sound, else the node's annotation, else its eks-node-viewer label.
func stated(w *world.World, node *v1.Node, q quote, currency string) (Hourly, bool) {
	annotated, isAnnotated := written(w, node, Annotation, node.Annotations)
	switch {
	case q.machine.isSound(currency) && q.card == nil:
		return q.machine.price, true
	case q.machine.isSound(currency) && q.card.isSound(currency):
		return q.machine.price + q.card.times(cardsOf(node)), true
	case isAnnotated:
		return annotated, true
	}
	return written(w, node, viewerLabel, node.Labels)
}

// guess returns a price for a node by its size, at a rate for each unit of weight. If the list has a price for the
// node's GPUs, only the rest of the machine is guessed.
func (p *Prices) guess(node *v1.Node, q quote, rate float64) Hourly {
	guess := weight(node, cardsOf(node)) * rate
	if p.Currency != "" && q.card.isSound(p.Currency) {
		guess = weight(node, 0)*rate + float64(q.card.times(cardsOf(node)))
	}
	// Nodes of one type differ by a few pages of memory, which must not tell their prices apart.
	const step = 100
	return Hourly(math.Round(guess/step) * step)
}

// written returns the price under key in values, which is the node's labels or annotations, and whether there is a
// valid one. It notes an invalid price in the world.
func written(w *world.World, node *v1.Node, key string, values map[string]string) (Hourly, bool) {
	text, found := values[key]
	if !found {
		return 0, false
	}
	price, _, err := parse(text)
	if err != nil {
		w.Note("%s on the node %s is ignored: %v.", key, node.Name, err)
	}
	return price, err == nil
}

// weight is what a node with so many GPUs would cost at OpenCost's default rates.
func weight(node *v1.Node, cards int64) float64 {
	perCPU, perGiB, perGPU := 0.031611, 0.004237, 0.95
	if placement.IsSpot(node) {
		perCPU, perGiB = 0.006655, 0.000892
	}
	size := sizeOf(node)
	return perCPU*size.Cpu().AsApproximateFloat64() + perGiB*size.Memory().AsApproximateFloat64()/(1<<30) + perGPU*float64(cards)
}

func sizeOf(node *v1.Node) v1.ResourceList {
	if len(node.Status.Capacity) == 0 {
		return node.Status.Allocatable
	}
	return node.Status.Capacity
}

// cardsOf counts a node's GPUs, of any maker.
func cardsOf(node *v1.Node) (cards int64) {
	for name, quantity := range sizeOf(node) {
		if strings.HasSuffix(string(name), "/gpu") {
			cards += quantity.Value()
		}
	}
	return cards
}

// InstanceType returns the node's, or "".
func InstanceType(node *v1.Node) string {
	return cmp.Or(node.Labels[v1.LabelInstanceTypeStable], node.Labels[v1.LabelInstanceType])
}

package plan

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// A builder reads a world into a model.
type builder struct {
	*model
	judge   *candidate.Judge
	layouts map[string]*layout
	shapes  map[string]*shape
	scale   keep.Scale
}

// newModel reads the world into a model: the nodes, what the cluster needs of them, and each workload's pods.
func newModel(ctx context.Context, w *world.World, measured *measure.Cluster, o *Options) (*model, error) {
	b := &builder{
		model: &model{
			Options: o, byName: map[string]*node{}, hosts: map[string][]*node{},
			held: map[types.UID]candidate.Hold{}, left: []Left{},
		},
		judge: candidate.NewJudge(w, o.Limits), layouts: map[string]*layout{}, shapes: map[string]*shape{},
	}
	all := world.All[*v1.Node](w)
	slices.SortFunc(all, func(a, b *v1.Node) int { return cmp.Compare(a.Name, b.Name) })
	b.scale = keep.ScaleFor(all, world.All[*v1.Pod](w))
	b.addNodes(w, all)
	if err := b.readOrder(ctx, w); err != nil {
		return nil, err
	}
	b.prices = price.Find(w, measured.Everywhere.Nodes, o.Prices)
	// Finding what the cluster needs of its nodes is costly, so it is done only for the list of spare nodes, or for a goal
	// that may empty a node. The urgent goals never set out to do that.
	if o.NamesSpare || slices.ContainsFunc(o.Goals, func(goal Goal) bool { return !goal.Traits().IsUrgent }) {
		if err := b.readNeeds(ctx, w, measured, all); err != nil {
			return nil, err
		}
	}
	for i, measuredWorkload := range measured.Workloads {
		o.reportProgress("Finding the pods that may move: %d workloads so far", i)
		if err := b.addWorkload(ctx, measuredWorkload); err != nil {
			return nil, fmt.Errorf("%s: %w", measuredWorkload.ID, err)
		}
	}
	// The search goes through the workloads in this order, and so takes those of one tenant together.
	slices.SortStableFunc(b.workloads, func(a, b *replicas) int { return cmp.Compare(a.sets[0].tenant, b.sets[0].tenant) })
	if why := w.Lacks("poddisruptionbudgets"); why != "" && len(b.workloads) > 0 {
		w.Note("No pod was held back for its disruption budget, because %s.", why)
	}
	return b.model, nil
}

// readNeeds finds what the cluster needs of its nodes, such as room for the reserve. It marks the nodes that must not be
// emptied, and gives the model the two checks that say whether any other node can be spared: problem goes by sums, and fit
// goes pod by pod.
func (b *builder) readNeeds(ctx context.Context, w *world.World, measured *measure.Cluster, all []*v1.Node) error {
	// A workload must keep all its pools. If packing took one away, the goal Spread would only win it back.
	policy := capacity.Policy{Pools: math.MaxInt, RemoteStorage: b.RemoteStorage}
	needs, err := capacity.Find(ctx, capacity.NewMachines(w, measured, all, b.prices, ""), policy)
	if err != nil {
		return err
	}
	for _, n := range b.nodes {
		// needs.Aside has the nodes that are kept whatever becomes of their pods. Only those that are set aside for good get
		// a hold from it, and are needed even when empty.
		n.emptyingHold = cmp.Or(n.emptyingHold, needs.Aside.Hold(n.Node))
		n.isKept = n.emptyingHold.Holds()
		n.isAside = needs.Aside.Lasts(n.Name)
	}
	b.problem = needs.Sums(b.Reserve)
	b.fit = needs.Fit(b.Reserve)
	return nil
}

// loadOf returns what a pod takes of a node.
func (b *builder) loadOf(pod *v1.Pod) load { return load{placement.UsageOf(pod), b.scale.OfPod(pod)} }

// addNodes adds the nodes to the model, with the pods on them that belong to no workload.
func (b *builder) addNodes(w *world.World, all []*v1.Node) {
	for id, apiNode := range all {
		targetHold := b.judge.TargetHold(apiNode)
		n := &node{
			Node: apiNode, id: id, size: placement.AllocatableOf(apiNode), specials: b.scale.OfNode(apiNode),
			machine: candidate.MachineOf(apiNode), tenants: map[string]int{},
			isClosed: targetHold.Holds(), isOpened: b.Opened.Has(apiNode.Name),
		}
		// Karpenter consolidates such a node itself, so packing neither empties nor fills it.
		if b.judge.IsLeftToKarpenter(apiNode) {
			n.emptyingHold = candidate.Hold{Reason: candidate.KarpentersNode}
			n.isKept = true
			n.onlyUrgent = true
		}
		// A node on which new pods fail looks usable to the user, so the report says why it is passed over.
		if targetHold.Reason == candidate.NewPodsFail {
			b.left = append(b.left, Left{Hold: targetHold, Node: n.Name})
		}
		b.nodes = append(b.nodes, n)
		b.byName[n.Name] = n
	}
	// Pods that are on their way out (IsReplaced), DaemonSet pods and mirror pods take room, but count for no workload
	// and no tenant.
	for _, pod := range world.All[*v1.Pod](w) {
		n := b.byName[pod.Spec.NodeName]
		if n == nil || workload.IsFinished(pod) {
			continue
		}
		if placement.IsReplaced(pod) || placement.IsNodeAgent(pod) {
			const noTenant = ""
			b.place(n, noTenant, b.loadOf(pod))
		}
	}
}

// readOrder notes each node's place in the order in which the scheduler fills nodes.
func (b *builder) readOrder(ctx context.Context, w *world.World) error {
	// This call is made only to bring the scheduler's snapshot up to date, which the view below reads.
	if _, err := w.Nodes(ctx); err != nil {
		return err
	}
	// A view is SpreadPack's index of the nodes, as seen for one pod. The order is the same for any pod, so a blank one
	// will do.
	view := w.View(ctx, w.SpreadProfile("").Name, &v1.Pod{})
	if view == nil {
		view = w.DefaultView(ctx, &v1.Pod{})
	}
	for _, n := range b.nodes {
		if id, known := view.Lookup(n.Name); known {
			n.order = view.Order(id)
		}
	}
	return nil
}

// addWorkload puts a workload's pods on the model's nodes. The pods that may move are also gathered into sets, one for
// each owner, and those sets are what the search moves.
func (b *builder) addWorkload(ctx context.Context, w *measure.Workload) error {
	profile := b.layoutOf(w.Scheduler)
	r := &replicas{Workload: w, sites: profile.sites, onDemand: b.judge.CountOnDemand(w.Pods)}
	// A node's loss takes down each workload whose only replica it has, so the search must know of those, movable or not.
	if n := b.byName[w.Pods[0].Spec.NodeName]; n != nil && w.IsLone() {
		n.lone++
	}
	// Pods that are spread as one may have several owners, and whether a pod may move depends on its owner.
	for owner, pods := range workload.GroupBy(w.Pods, workload.Of) {
		// An owner that is out of the plan's scope need not be judged: its pods only take room.
		var c *candidate.Candidate
		if slices.ContainsFunc(pods, b.Includes) {
			c = b.judge.Candidate(ctx, owner)
		}
		movable := b.placeStaying(c, pods, &profile.Policy)
		if len(movable) == 0 {
			continue
		}
		s, err := b.newSet(ctx, c, r)
		if err != nil {
			return err
		}
		b.placeMovable(s, movable)
		r.sets = append(r.sets, s)
	}
	// The search has nothing to try for a workload whose pods all stay.
	if len(r.sets) > 0 {
		b.workloads = append(b.workloads, r)
	}
	return nil
}

// placeMovable adds pods that may move to a set, and puts them on their nodes in the model.
func (b *builder) placeMovable(s *set, pods []*v1.Pod) {
	s.count = len(pods)
	s.costs = b.costsOf(s.Candidate, pods)
	for _, pod := range pods {
		n := b.byName[pod.Spec.NodeName]
		n.movable = append(n.movable, s)
		// A pod that may move only for an urgent goal, and never for packing, keeps its node in use.
		n.isKept = n.isKept || s.PackingHold.Lasts()
		// Each pod counts as large as its replacement, so that a step takes off a node just what was put on.
		b.place(n, s.tenant, s.need)
	}
}

// placeStaying puts the pods that must stay on their nodes in the model, notes why they stay, and returns the pods that
// may move. The pods all have one owner, whose candidate is c. It may be nil if none of them is in the plan's scope.
func (b *builder) placeStaying(c *candidate.Candidate, pods []*v1.Pod, policy *placement.Policy) (movable []*v1.Pod) {
	// b.left is the report's list of what stays. This owner's entries will begin at ownerStart.
	ownerStart := len(b.left)
	for _, pod := range pods {
		n := b.byName[pod.Spec.NodeName]
		if n == nil {
			continue
		}
		// A pod that is out of the plan's scope stays too, but with the zero hold and no entry in the report.
		var hold candidate.Hold
		if b.Includes(pod) {
			hold = c.HoldOn(pod)
			if !hold.Holds() {
				movable = append(movable, pod)
				continue
			}
			// The report has one entry for each owner and reason, not one for each pod.
			if i := slices.IndexFunc(b.left[ownerStart:], func(l Left) bool { return l.Hold == hold }); i >= 0 {
				b.left[ownerStart+i].Pods++
			} else {
				b.left = append(b.left, Left{Hold: hold, Workload: c.ID, Pods: 1})
			}
		}
		b.held[pod.UID] = hold
		// A pod that is out of scope, or held for good, rules out emptying its node. A hold that may pass does not.
		isOutOfScope := !hold.Holds()
		if isOutOfScope || hold.Lasts() {
			n.isKept = true
		}
		n.staying.Add(pod)
		b.place(n, policy.Tenant(pod), b.loadOf(pod))
	}
	return movable
}

// costsOf returns the deletion costs of the pods by node, lowest first. It returns nil if no pod has a cost.
func (b *builder) costsOf(c *candidate.Candidate, pods []*v1.Pod) map[*node][]int {
	if !slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return c.OwnCost(pod) != 0 }) {
		return nil
	}
	costs := map[*node][]int{}
	for _, pod := range pods {
		n := b.byName[pod.Spec.NodeName]
		costs[n] = append(costs[n], c.OwnCost(pod))
	}
	for _, onNode := range costs {
		slices.Sort(onNode)
	}
	return costs
}

// place counts a pod on a node. The tenant is empty for a pod that counts for none.
func (b *builder) place(n *node, tenant string, need load) {
	n.used = n.used.Plus(need)
	b.countTenant(n, tenant, +1)
}

// newSet returns a set, as yet without pods, for a candidate that belongs to the workload r.
func (b *builder) newSet(ctx context.Context, c *candidate.Candidate, r *replicas) (s *set, err error) {
	// A move starts a new pod, so the set is described by that pod and not by the running ones.
	profile := b.layoutOf(c.Next.Spec.SchedulerName)
	topologyKeys := c.SpreadKeys()
	s = &set{
		Candidate:  c,
		model:      b.model,
		replicas:   r,
		profile:    profile,
		tenant:     profile.Policy.Tenant(c.Next),
		need:       b.loadOf(c.Next),
		ruledOut:   sets.New[*node](),
		evensNodes: topologyKeys.Has(v1.LabelHostname),
		evensZones: topologyKeys.HasAny(profile.Policy.ZoneLabels...),
	}
	s.shape, err = b.shapeOf(ctx, c)
	return s, err
}

// layoutOf returns each node's zone, pool and usable room under a scheduler's profile. It works them out once for each
// profile.
func (b *builder) layoutOf(schedulerName string) *layout {
	profile := b.judge.SpreadProfile(schedulerName)
	if b.layouts[profile.Name] == nil {
		l := &layout{Profile: profile}
		for _, n := range b.nodes {
			l.sites = append(l.sites, profile.Site(n.Node))
			l.usable = append(l.usable, profile.Policy.Usable(n.Node))
		}
		b.layouts[profile.Name] = l
	}
	return b.layouts[profile.Name]
}

// shapeOf returns which nodes the candidate's next pod can use, and which it prefers. Asking the scheduler is costly, so
// all candidates that ask the same of a node share one shape.
func (b *builder) shapeOf(ctx context.Context, c *candidate.Candidate) (*shape, error) {
	// Reach returns the nodes that a pod could use if they had room, and a key for what it asks of them. A webhook may
	// have narrowed a running pod's reach, and will do so again. So a node must suit both pods.
	byRunning, runningKey, err := b.judge.Reach(ctx, workload.Newest(c.Pods))
	if err != nil {
		return nil, err
	}
	byTemplate, templateKey, err := b.judge.Reach(ctx, c.Next, b.judge.ClaimsOf(c.Next)...)
	key := c.Next.Spec.SchedulerName + runningKey + templateKey
	if known := b.shapes[key]; known != nil || err != nil {
		return known, err
	}
	reach := sets.New(byRunning...).Intersection(sets.New(byTemplate...))
	s, err := b.newShape(ctx, c.Next, reach)
	if err != nil {
		return nil, err
	}
	b.shapes[key] = s
	return s, nil
}

// newShape asks the scheduler how well each node's labels and taints suit a pod that can use the nodes of reach.
func (b *builder) newShape(ctx context.Context, pod *v1.Pod, reach sets.Set[*v1.Node]) (*shape, error) {
	var names []string
	for _, n := range b.nodes {
		names = append(names, n.Name)
	}
	// The answers are shared with other workloads, so the scheduler is shown only the pod's rules about nodes.
	nodeRules := placement.NodeRulesOf(pod)
	opinions, err := b.judge.Opinions(ctx, pod.Spec.SchedulerName, nodeRules, names...)
	if err != nil {
		return nil, err
	}
	// Reluctance has a bit for each reason why SpreadPack avoids a node. These two change as pods move, so they are no
	// part of a shape.
	const dependsOnPods = placement.Headroom | placement.Spot
	s := &shape{has: make([]bool, len(b.nodes))}
	for _, n := range b.nodes {
		s.preference = append(s.preference, opinions[n.id].Stated)
		s.isReluctant = append(s.isReluctant, opinions[n.id].Reluctance&^dependsOnPods != 0)
		// NodeRulesOf puts special resources, such as huge pages, in the overhead. The model may not count them, so a node
		// that has too few even when it is empty is left out.
		isLargeEnough, _ := quota.LessThanOrEqual(nodeRules.Spec.Overhead, n.Status.Allocatable)
		if isLargeEnough && reach.Has(n.Node) {
			s.nodes = append(s.nodes, n)
			s.has[n.id] = true
			s.hasPreferences = s.hasPreferences || s.preference[n.id] != s.preference[s.nodes[0].id]
		}
	}
	return s, nil
}

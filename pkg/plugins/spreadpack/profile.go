package spreadpack

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"
)

// explicitScorers weigh the preferences that people have stated about nodes and
// devices. Those outrank the formula.
var explicitScorers = sets.New(names.TaintToleration, names.NodeAffinity, names.DynamicResources)

// profile is what the plugin needs to know of the profile that it runs in.
type profile struct {
	framework framework.Framework
	// catchesMisses is whether a narrowed cycle that fails is kept from preempting.
	catchesMisses bool
	// canNarrow is whether a narrowed cycle is safe and picks what a full one would.
	canNarrow bool

	plugins stockPlugins
	filters sets.Set[string]
	// keepsToReach is whether the filters reject every node that is out of a pod's reach.
	keepsToReach bool
	// hasKnownPreFilters is whether idleFilters can be trusted: all PreFilter plugins
	// are known, ours is the last, and no stateful filter lacks its PreFilter.
	hasKnownPreFilters bool

	// These say whether the profile scores with TaintToleration, NodeAffinity and VolumeBinding.
	weighsTaints, weighsAffinity, weighsVolumes bool
	// hidesAutoscalerTaints is whether our PreScore has the last word on an autoscaler's taints.
	hidesAutoscalerTaints bool
	// notExplicit is the profile's scorers that are not in explicitScorers, SpreadPack included.
	notExplicit sets.Set[string]
	// tieBreakers is the stock scorers that should get a choice of nodes
	// whenever they have something to say about a pod.
	tieBreakers []string
}

// readProfile works out what the plugin needs to know of the profile that it runs in. It logs one warning with all
// the settings that keep the plugin from working as documented. None of them stops a pod from being scheduled.
func readProfile(ctx context.Context, handle fwk.Handle) *profile {
	f, isFramework := handle.(framework.Framework)
	if !isFramework {
		return &profile{}
	}
	p := &profile{framework: f, plugins: stockPluginsOf(f)}
	plugins := f.ListPlugins()
	p.readFilters(plugins)
	p.readScorers(plugins)

	weightFixes := ladderFixes(plugins.Score.Enabled)
	// Narrowing predicts the winner, and leaves the other nodes out. If such a cycle fails, the pod must not
	// preempt, which SpreadPack can ensure only as the first PostFilter.
	p.catchesMisses = leads(plugins.PostFilter)
	// The winner cannot be predicted if the weights break the order of precedence, or if NodeAffinity's arguments add
	// terms to the pod's own.
	addsAffinity := p.weighsAffinity && p.plugins.addsAffinity(ctx)
	p.canNarrow = len(weightFixes) == 0 && p.catchesMisses && !addsAffinity
	fixes := slices.Concat(weightFixes, wiringFixes(plugins, f.PercentageOfNodesToScore()))
	if len(fixes) > 0 {
		klog.FromContext(ctx).Info("Warning: this profile keeps SpreadPack from placing pods as documented",
			"profile", f.ProfileName(), "fix", strings.Join(fixes, "; "))
	}
	return p
}

// readFilters sets the fields that depend on the profile's Filter and PreFilter plugins.
func (p *profile) readFilters(plugins *config.Plugins) {
	p.filters = namesOf(plugins.Filter)
	p.keepsToReach = p.filters.HasAll(names.NodeAffinity, names.TaintToleration, names.NodeUnschedulable)
	preFilters := namesOf(plugins.PreFilter)
	areAllKnown := knownPreFilters.IsSuperset(preFilters)
	oursRunsLast := position(plugins.PreFilter, Name) == preFilters.Len()-1
	statefulHavePreFilters := preFilters.IsSuperset(p.filters.Intersection(sets.New(statefulFilters...)))
	p.hasKnownPreFilters = areAllKnown && oursRunsLast && statefulHavePreFilters
}

// readScorers sets the fields that depend on the profile's Score and PreScore plugins.
func (p *profile) readScorers(plugins *config.Plugins) {
	scorers := namesOf(plugins.Score)
	p.weighsTaints = scorers.Has(names.TaintToleration)
	p.weighsAffinity = scorers.Has(names.NodeAffinity)
	p.weighsVolumes = scorers.Has(names.VolumeBinding)
	p.hidesAutoscalerTaints = position(plugins.PreScore, Name) > position(plugins.PreScore, names.TaintToleration)
	p.notExplicit = scorers.Difference(explicitScorers)
	// NodeResourcesFit and ImageLocality score every pod, so the nodes' order takes their place. For
	// VolumeBinding, leavesTies looks at the pod's claims instead.
	p.tieBreakers = sets.List(p.notExplicit.Clone().Delete(Name, names.NodeResourcesFit, names.VolumeBinding, names.ImageLocality))
}

func namesOf(point config.PluginSet) sets.Set[string] {
	all := sets.New[string]()
	for _, plugin := range point.Enabled {
		all.Insert(plugin.Name)
	}
	return all
}

// ladderFixes returns what to change in the scorers' weights, or nothing if they keep the order of precedence: first
// the explicit scorers (TaintToleration, NodeAffinity and DynamicResources), then SpreadPack, then all others. One
// point of each step must outweigh all the points of the steps below it.
//
// For example, other scorers with weights that add up to 7 can give 700 points, so SpreadPack needs a weight above
// 700. With a weight of 1000 it can give 100,000 points, so one point of an explicit scorer must be worth more than
// 100,700.
func ladderFixes(scorers []config.Plugin) (fixes []string) {
	var ownWeight, othersTotal, smallestStep int64
	for _, scorer := range scorers {
		switch weight := int64(scorer.Weight); {
		case scorer.Name == Name:
			ownWeight = weight
		case explicitScorers.Has(scorer.Name):
			// These are summed, so two totals can be as close as the greatest
			// common divisor of their weights.
			smallestStep = gcd(smallestStep, weight)
		default:
			othersTotal += weight * fwk.MaxScore
		}
	}
	if ownWeight == 0 {
		return []string{"enable SpreadPack under multiPoint, with weight 1000"}
	}
	if ownWeight <= othersTotal {
		fixes = append(fixes, fmt.Sprintf("give SpreadPack a weight above %d, or other scorers overrule it", othersTotal))
	}
	// This is the most that SpreadPack and the other scorers can give together, once SpreadPack's weight is high enough.
	highestTotal := max(ownWeight, othersTotal+1)*fwk.MaxScore + othersTotal
	if smallestStep != 0 && smallestStep <= highestTotal {
		fixes = append(fixes, fmt.Sprintf("give %s weights that are multiples of one number above %d, or SpreadPack overrules them",
			strings.Join(sets.List(explicitScorers), ", "), highestTotal))
	}
	return fixes
}

// wiringFixes returns what to change so that the plugin runs at each of its extension points, in the right order,
// and sees all nodes. It returns nothing if the profile is right.
func wiringFixes(plugins *config.Plugins, percentageOfNodesToScore *int32) (fixes []string) {
	if !hasUs(plugins.PreFilter) || !hasUs(plugins.Reserve) {
		fixes = append(fixes, "leave SpreadPack enabled at preFilter and reserve, as multiPoint does, or it counts nothing")
	}
	if !hasUs(plugins.Filter) || !hasUs(plugins.Permit) {
		fixes = append(fixes, "leave SpreadPack enabled at filter and permit, as multiPoint does, or it takes room that other schedulers have claimed")
	}
	if position(plugins.PreScore, Name) < position(plugins.PreScore, names.TaintToleration) {
		fixes = append(fixes, "leave SpreadPack enabled at preScore after TaintToleration, as multiPoint does, or an autoscaler's soft taints outrank zones")
	}
	if !leads(plugins.PostFilter) {
		fixes = append(fixes, "also list SpreadPack first under postFilter, or large clusters are slow")
	}
	if !leads(plugins.Bind) {
		fixes = append(fixes, "also list SpreadPack first under bind, or pods get no annotations and no last check of their room")
	}
	if ptr.Deref(percentageOfNodesToScore, 0) != 100 {
		fixes = append(fixes, "set the profile's percentageOfNodesToScore to 100, or the best node can be missed")
	}
	return fixes
}

// hasUs reports whether SpreadPack is enabled at the extension point.
func hasUs(point config.PluginSet) bool { return position(point, Name) >= 0 }

// position returns the named plugin's index at the extension point, or -1 if it is not enabled there.
func position(point config.PluginSet, name string) int {
	return slices.IndexFunc(point.Enabled, func(p config.Plugin) bool { return p.Name == name })
}

// leads reports whether SpreadPack is the first plugin at the extension point.
func leads(point config.PluginSet) bool { return position(point, Name) == 0 }

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

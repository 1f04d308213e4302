package spreadpack

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/tainttoleration"
	"k8s.io/utils/ptr"
)

// explicitScorers weigh the stated preferences: what was said in so many words
// about nodes and devices, and so outranks the formula.
var explicitScorers = sets.New(names.TaintToleration, names.NodeAffinity, names.DynamicResources)

// profile is what the plugin needs to know of the profile that it runs in.
type profile struct {
	framework framework.Framework
	// catchesMisses is whether a narrowed cycle that fails is kept from preempting.
	catchesMisses bool
	// canNarrow is whether, besides, such a cycle picks what a full one would.
	canNarrow bool

	// taints and preemption are the profile's own plugins, or nil.
	taints     *tainttoleration.TaintToleration
	preemption *defaultpreemption.DefaultPreemption

	filters        sets.Set[string]
	weighsAffinity bool
	// notExplicit is the scorers that are not explicit, this one included.
	notExplicit sets.Set[string]
	// sampleScorers is the stock scorers that should get a choice of nodes
	// whenever they have something to say about a pod.
	sampleScorers []string
}

// readProfile also logs, as one warning, all that keeps the plugin from working
// as documented. None of it stops a pod from being scheduled.
func readProfile(logger klog.Logger, handle fwk.Handle) profile {
	f, isFramework := handle.(framework.Framework)
	if !isFramework {
		return profile{}
	}
	plugins := f.ListPlugins()
	p := profile{
		framework:      f,
		filters:        sets.New[string](),
		weighsAffinity: enables(plugins.Score, names.NodeAffinity),
		notExplicit:    sets.New[string](),
	}
	// This is the one list in which the framework shows its plugins unwrapped.
	for _, plugin := range f.EnqueueExtensions() {
		switch plugin := plugin.(type) {
		case *tainttoleration.TaintToleration:
			p.taints = plugin
		case *defaultpreemption.DefaultPreemption:
			p.preemption = plugin
		}
	}
	for _, filter := range plugins.Filter.Enabled {
		p.filters.Insert(filter.Name)
	}
	for _, scorer := range plugins.Score.Enabled {
		if explicitScorers.Has(scorer.Name) {
			continue
		}
		p.notExplicit.Insert(scorer.Name)
		// The walk stands in for NodeResourcesFit. ImageLocality speaks for every
		// pod, and is not worth scoring every pod for.
		if !slices.Contains([]string{Name, names.NodeResourcesFit, names.ImageLocality}, scorer.Name) {
			p.sampleScorers = append(p.sampleScorers, scorer.Name)
		}
	}

	fixes := ladderFixes(plugins.Score.Enabled)
	p.catchesMisses = leads(plugins.PostFilter)
	p.canNarrow = len(fixes) == 0 && p.catchesMisses
	if fixes = append(fixes, wiringFixes(plugins, f.PercentageOfNodesToScore())...); len(fixes) > 0 {
		logger.Info("Warning: this profile keeps SpreadPack from placing pods as documented",
			"profile", f.ProfileName(), "fix", strings.Join(fixes, "; "))
	}
	return p
}

// ladderFixes checks that one point at each step of the order of precedence
// outweighs all the points of the steps below it.
func ladderFixes(scorers []config.Plugin) []string {
	var own, below, smallestStep int64
	for _, scorer := range scorers {
		switch weight := int64(scorer.Weight); {
		case scorer.Name == Name:
			own = weight
		case explicitScorers.Has(scorer.Name):
			// These are summed, so two totals can be as close as the greatest
			// common divisor of their weights.
			smallestStep = gcd(smallestStep, weight)
		default:
			below += weight * fwk.MaxScore
		}
	}
	if own == 0 {
		return []string{"enable SpreadPack under multiPoint, with weight 1000"}
	}
	var fixes []string
	if own <= below {
		fixes = append(fixes, fmt.Sprintf("give SpreadPack a weight above %d, or other scorers overrule it", below))
	}
	if reach := max(own, below+1)*fwk.MaxScore + below; smallestStep != 0 && smallestStep <= reach {
		fixes = append(fixes, fmt.Sprintf("give %s weights that are multiples of one number above %d, or SpreadPack overrules them",
			strings.Join(sets.List(explicitScorers), ", "), reach))
	}
	return fixes
}

func wiringFixes(plugins *config.Plugins, percentageOfNodesToScore *int32) []string {
	var fixes []string
	if !enables(plugins.PreFilter, Name) || !enables(plugins.Reserve, Name) {
		fixes = append(fixes, "leave SpreadPack enabled at preFilter and reserve, as multiPoint does, or it counts nothing")
	}
	if !enables(plugins.Filter, Name) || !enables(plugins.Permit, Name) {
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

func enables(point config.PluginSet, name string) bool { return position(point, name) >= 0 }

func position(point config.PluginSet, name string) int {
	return slices.IndexFunc(point.Enabled, func(p config.Plugin) bool { return p.Name == name })
}

func leads(point config.PluginSet) bool {
	return len(point.Enabled) > 0 && point.Enabled[0].Name == Name
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

package nearby

import (
	"context"
	"fmt"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

// kube-scheduler lets no stock plugin be replaced. So a profile disables only the PreFilters of the two plugins,
// and enables stand-ins that call those PreFilters with fewer nodes. The stock Filters stay as they are, and
// read what the PreFilters have written to the cycle state.

// prefix goes before a stock plugin's name to give the name under which its stand-in is registered.
const prefix = "Nearby"

var stoodInFor = []string{names.PodTopologySpread, names.InterPodAffinity}

// Use returns a copy of the profile in which stand-ins take the place of the two stock PreFilters. A plugin
// gets no stand-in if the profile disables it or its Filter, or lists its PreFilter, by name or by "*".
func Use(profile configv1.KubeSchedulerProfile) configv1.KubeSchedulerProfile {
	plugins := profile.Plugins.DeepCopy()
	customized := slices.Concat(plugins.MultiPoint.Disabled, plugins.PreFilter.Enabled, plugins.PreFilter.Disabled, plugins.Filter.Disabled)
	var standIns []configv1.Plugin
	for _, name := range stoodInFor {
		if !slices.ContainsFunc(customized, func(plugin configv1.Plugin) bool { return plugin.Name == name || plugin.Name == "*" }) {
			standIns = append(standIns, configv1.Plugin{Name: prefix + name})
			plugins.PreFilter.Disabled = append(plugins.PreFilter.Disabled, configv1.Plugin{Name: name})
		}
	}
	// The stand-ins go first, since a plugin of the profile's own may run the filters from its PreFilter.
	plugins.MultiPoint.Enabled = append(standIns, plugins.MultiPoint.Enabled...)
	profile.Plugins = plugins
	return profile
}

// Register adds the factories of the two stand-ins to a registry.
func Register(registry frameworkruntime.Registry) error {
	// The profiles of one scheduler are built one after another on the same snapshot, and share a finder.
	// Another snapshot means another scheduler, which gets a finder of its own.
	var latest *finder
	var snapshot fwk.SharedLister
	finderOf := func(handle fwk.Handle) *finder {
		if handle.SnapshotSharedLister() != snapshot {
			latest = &finder{}
			snapshot = handle.SnapshotSharedLister()
		}
		return latest
	}
	return registry.Merge(frameworkruntime.Registry{
		prefix + names.InterPodAffinity: func(ctx context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
			// The plugin's arguments affect only scores, so a PreFilter can do with empty ones.
			pl, err := finderOf(handle).newAffinity(ctx, &config.InterPodAffinityArgs{}, handle)
			return standIn{pl}, err
		},
		prefix + names.PodTopologySpread: func(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
			f, isFramework := handle.(framework.Framework)
			if !isFramework {
				return nil, fmt.Errorf("a handle of the type %T gives no plugins out", handle)
			}
			// This stand-in calls the profile's own PodTopologySpread, which may not be built yet. So look that up on first use.
			stock := sync.OnceValue(func() *podtopologyspread.PodTopologySpread { return spreadOf(f) })
			return standIn{&lateSpread{finder: finderOf(handle), stock: stock}}, nil
		},
	})
}

// A standIn has only a PreFilter. It answers to the stock plugin's name, since the framework
// skips the Filter of that name when the PreFilter has found nothing to do.
type standIn struct{ fwk.PreFilterPlugin }

// EventsToRegister returns no events, because the stock plugin registers them. For a plugin without
// this method, the framework would register all events.
func (standIn) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) { return nil, nil }

// lateSpread is the stand-in for PodTopologySpread. It calls the profile's own instance of that plugin, which has the
// profile's default constraints. That instance may be built after the stand-in, so stock looks it up on first use.
type lateSpread struct {
	*finder
	stock func() *podtopologyspread.PodTopologySpread
}

// spreadOf returns a profile's instance of PodTopologySpread, or nil. The framework has no getter
// for a plugin, but the list of its EnqueueExtensions has the instance.
func spreadOf(f framework.Framework) *podtopologyspread.PodTopologySpread {
	for _, plugin := range f.EnqueueExtensions() {
		if stock, is := plugin.(*podtopologyspread.PodTopologySpread); is {
			return stock
		}
	}
	return nil
}

// Name returns the stock plugin's name, for the reason that standIn gives.
func (*lateSpread) Name() string { return names.PodTopologySpread }

// PreFilter calls the stock PreFilter with only the nodes that forSpread returns.
func (pl *lateSpread) PreFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	return pl.stock().PreFilter(ctx, state, pod, pl.forSpread(state, pod, nodes))
}

// PreFilterExtensions returns the stock plugin, whose AddPod and RemovePod work on the state that its PreFilter has written.
func (pl *lateSpread) PreFilterExtensions() fwk.PreFilterExtensions { return pl.stock() }

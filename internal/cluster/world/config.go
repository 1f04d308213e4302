package world

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/scheduler/config"
	"github.com/spreadpack/spreadpack/internal/scheduler/pluginargs"
	"github.com/spreadpack/spreadpack/pkg/plugins/spreadpack"
)

// Profile is a scheduler profile that a dry run can use.
type Profile struct {
	Name string
	// Spreads is whether the profile has SpreadPack, and Policy its arguments.
	Spreads bool
	Policy  placement.Policy
	// WaitsForZones is whether a rollout's new pod may wait for room in a zone that its workload lacks.
	WaitsForZones bool
	// Zone returns a node's zone under the policy, or "".
	Zone func(*v1.Node) string
	// Lease is the one that its scheduler holds. An empty namespace means any,
	// and an empty name that it elects no leader.
	Lease types.NamespacedName

	config configv1.KubeSchedulerProfile
}

// Site returns where a node is under the profile.
func (p *Profile) Site(node *v1.Node) placement.Site {
	return placement.Site{Zone: p.Zone(node), Pool: p.Policy.Pool(node), Node: node.Name}
}

// chooseProfiles sets the world's profiles: those of the config file at path, else those of the installed
// ConfigMaps, else the built-in ones. It adds the stock default-scheduler profile if they do not have that name.
func (w *World) chooseProfiles(path string) error {
	cfg, err := config.Load(path)
	if err != nil {
		return err
	}
	if path != "" {
		w.ConfigSource = "file " + path
		w.addProfiles(cfg, "")
	} else if installed := w.addInstalledProfiles(); len(installed) > 0 {
		w.ConfigSource = "installed (ConfigMap " + strings.Join(installed, ", ") + ")"
	} else {
		w.ConfigSource = "built-in (" + cmp.Or(w.Lacks("configmaps"), "no installed config found") + ")"
		w.addProfiles(cfg, "")
	}
	stock := &configv1.KubeSchedulerConfiguration{Profiles: []configv1.KubeSchedulerProfile{{SchedulerName: ptr.To(v1.DefaultSchedulerName)}}}
	stock.LeaderElection.ResourceName = configv1.SchedulerDefaultLockObjectName
	w.addProfiles(stock, configv1.SchedulerDefaultLockObjectNamespace)
	return nil
}

// addInstalledProfiles adds the profiles in the ConfigMaps of installed SpreadPack releases, and returns the names
// of the ConfigMaps that it used.
func (w *World) addInstalledProfiles() (names []string) {
	for _, configMap := range All[*v1.ConfigMap](w) {
		text, found := configMap.Data["config.yaml"]
		if !found || !workload.IsInstalled(configMap) {
			continue
		}
		name := configMap.Namespace + "/" + configMap.Name
		if cfg, err := config.Parse([]byte(text)); err != nil {
			w.Note("The ConfigMap %s was not used: %v", name, err)
		} else {
			w.addProfiles(cfg, configMap.Namespace)
			names = append(names, name)
		}
	}
	return names
}

// addProfiles adds a config's profiles to the world, except those whose name is taken. leaseNamespace is where
// their scheduler's Lease is, or "" if that is not known.
func (w *World) addProfiles(cfg *configv1.KubeSchedulerConfiguration, leaseNamespace string) {
	if len(cfg.Extenders) > 0 {
		w.Note("The config has extenders, which a dry run does not call.")
	}
	for _, profile := range cfg.Profiles {
		profile.PercentageOfNodesToScore = cmp.Or(profile.PercentageOfNodesToScore, cfg.PercentageOfNodesToScore)
		p := Profile{Name: ptr.Deref(profile.SchedulerName, ""), Spreads: config.Enables(profile), Policy: placement.DefaultPolicy(), config: profile}
		p.WaitsForZones = p.Spreads
		if ptr.Deref(cfg.LeaderElection.LeaderElect, true) {
			p.Lease = types.NamespacedName{Namespace: leaseNamespace, Name: cfg.LeaderElection.ResourceName}
		}
		// SpreadPack's arguments, if the profile has any, replace the defaults above.
		for _, plugin := range profile.PluginConfig {
			// config.Parse has checked them, so an error comes only from the arguments of another plugin.
			if args, err := pluginargs.Parse(plugin.Args.Raw); plugin.Name == spreadpack.Name && err == nil {
				p.Policy = args.Policy
				p.WaitsForZones = args.ZoneWait > 0
			}
		}
		p.Policy.NamespaceTenant = w.tenantOf
		p.Zone = p.Policy.Zones(All[*v1.Node](w))
		if _, taken := w.Profile(p.Name); !taken {
			w.Profiles = append(w.Profiles, p)
		}
	}
}

// tenantOf returns the tenant label of the named namespace, or "".
func (w *World) tenantOf(name string) string {
	if namespace := Get[*v1.Namespace](w, "", name); namespace != nil {
		return namespace.Labels[placement.TenantLabel]
	}
	return ""
}

// Profile returns the profile of that name. For an unknown name it returns false
// and the stock profile, whose filters nearly every scheduler has.
func (w *World) Profile(name string) (Profile, bool) {
	var stock Profile
	for _, profile := range w.Profiles {
		if profile.Name == name {
			return profile, true
		}
		if profile.Name == v1.DefaultSchedulerName {
			stock = profile
		}
	}
	return stock, false
}

// SpreadProfile returns the named profile if it has SpreadPack, and otherwise the first profile that has. If none
// has, it returns what Profile does.
func (w *World) SpreadProfile(name string) Profile {
	profile, _ := w.Profile(name)
	if i := slices.IndexFunc(w.Profiles, func(p Profile) bool { return p.Spreads }); !profile.Spreads && i >= 0 {
		return w.Profiles[i]
	}
	return profile
}

// RequireProfile returns an error unless there is a profile of that name.
func (w *World) RequireProfile(name string) error {
	if _, known := w.Profile(name); known {
		return nil
	}
	var names []string
	for _, profile := range w.Profiles {
		names = append(names, profile.Name)
	}
	return fmt.Errorf("there is no profile %q; choose from %s", name, strings.Join(names, ", "))
}

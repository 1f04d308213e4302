package dryrun

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/config"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/pluginargs"
	"github.com/spreadpack/spreadpack/internal/snapshot"
	"github.com/spreadpack/spreadpack/pkg/plugins/spreadpack"
)

// Profile is a scheduler profile that a dry run can use.
type Profile struct {
	Name string
	// Spreads is whether the profile has SpreadPack, and Policy its arguments.
	Spreads bool
	Policy  placement.Policy
	// Zone returns a node's zone under the policy, or "".
	Zone func(*v1.Node) string
	// Lease is the one that its scheduler holds. An empty namespace means any,
	// and an empty name that it elects no leader.
	Lease types.NamespacedName

	config configv1.KubeSchedulerProfile
}

// chooseProfiles takes the installed configs, else the file, else the built-in
// profiles, and adds the stock profile if they do not have it.
func (c *Cluster) chooseProfiles(path string) error {
	// A broken file is an error even where it turns out not to be needed.
	fallback, err := config.Load(path)
	if err != nil {
		return err
	}
	selector, err := labels.Parse(snapshot.InstallSelector)
	if err != nil {
		return err
	}
	var installed []string
	for _, configMap := range snapshot.All[*v1.ConfigMap](c.Snapshot) {
		text, found := configMap.Data["config.yaml"]
		if !found || !selector.Matches(labels.Set(configMap.Labels)) {
			continue
		}
		name := configMap.Namespace + "/" + configMap.Name
		if cfg, err := config.Parse([]byte(text)); err != nil {
			c.Note("The ConfigMap %s was not used: %v", name, err)
		} else {
			c.addProfiles(cfg, configMap.Namespace)
			installed = append(installed, name)
		}
	}

	switch {
	case len(installed) > 0:
		c.ConfigSource = "installed (ConfigMap " + strings.Join(installed, ", ") + ")"
		if path != "" {
			c.Note("%s was not used, because the installed config can be read.", path)
		}
	case path != "":
		c.ConfigSource = "file " + path
		c.addProfiles(fallback, "")
	default:
		c.ConfigSource = "built-in (" + cmp.Or(c.Snapshot.Lacks("configmaps"), "no installed config found") + ")"
		c.addProfiles(fallback, "")
	}
	stock := &configv1.KubeSchedulerConfiguration{Profiles: []configv1.KubeSchedulerProfile{{SchedulerName: ptr.To(v1.DefaultSchedulerName)}}}
	stock.LeaderElection.ResourceName = configv1.SchedulerDefaultLockObjectName
	c.addProfiles(stock, configv1.SchedulerDefaultLockObjectNamespace)
	return nil
}

func (c *Cluster) addProfiles(cfg *configv1.KubeSchedulerConfiguration, leaseNamespace string) {
	if len(cfg.Extenders) > 0 {
		c.Note("The config has extenders, which a dry run does not call.")
	}
	for _, profile := range cfg.Profiles {
		p := Profile{Name: ptr.Deref(profile.SchedulerName, ""), Spreads: config.Enables(profile), Policy: placement.DefaultPolicy(), config: profile}
		if ptr.Deref(cfg.LeaderElection.LeaderElect, true) {
			p.Lease = types.NamespacedName{Namespace: leaseNamespace, Name: cfg.LeaderElection.ResourceName}
		}
		for _, plugin := range profile.PluginConfig {
			// config.Parse has checked the args.
			if args, err := pluginargs.Parse(plugin.Args.Raw); plugin.Name == spreadpack.Name && err == nil {
				p.Policy = args.Policy
			}
		}
		p.Zone = p.Policy.Zones(snapshot.All[*v1.Node](c.Snapshot))
		if _, taken := c.Profile(p.Name); !taken {
			c.Profiles = append(c.Profiles, p)
		}
	}
}

// Profile returns the profile of that name. For an unknown name it returns false
// and the stock profile, whose filters nearly every scheduler has.
func (c *Cluster) Profile(name string) (Profile, bool) {
	var stock Profile
	for _, profile := range c.Profiles {
		if profile.Name == name {
			return profile, true
		}
		if profile.Name == v1.DefaultSchedulerName {
			stock = profile
		}
	}
	return stock, false
}

// SpreadProfile returns the named profile if it has SpreadPack, and else the
// first that has.
func (c *Cluster) SpreadProfile(name string) Profile {
	profile, _ := c.Profile(name)
	if i := slices.IndexFunc(c.Profiles, func(p Profile) bool { return p.Spreads }); !profile.Spreads && i >= 0 {
		return c.Profiles[i]
	}
	return profile
}

// RequireProfile returns an error unless there is a profile of that name.
func (c *Cluster) RequireProfile(name string) error {
	if _, known := c.Profile(name); known {
		return nil
	}
	var names []string
	for _, profile := range c.Profiles {
		names = append(names, profile.Name)
	}
	return fmt.Errorf("there is no profile %q; choose from %s", name, strings.Join(names, ", "))
}

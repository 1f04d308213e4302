// Package config reads kube-scheduler configuration, and fills it in with the
// defaults that suit a second scheduler.
package config

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	configv1 "k8s.io/kube-scheduler/config/v1"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/scheduler/nearby"
	"github.com/spreadpack/spreadpack/internal/scheduler/pluginargs"
	"github.com/spreadpack/spreadpack/pkg/plugins/spreadpack"
)

// These are the defaults for fields that a config leaves out. The stock Lease would stop the
// cluster's own scheduler, and the stock rate limit allows only 50 pods a second.
const (
	DefaultSchedulerName = "spreadpack"
	DefaultLeaseName     = "spreadpack"
	DefaultQPS           = 500
	DefaultBurst         = 1000
)

//go:embed profiles.yaml
var builtIn []byte

// BuiltIn returns the configuration that applies when there is no file.
func BuiltIn() *configv1.KubeSchedulerConfiguration {
	cfg, err := Parse(builtIn)
	if err != nil {
		panic(fmt.Errorf("the built-in profiles: %w", err))
	}
	return cfg
}

// Parse reads the content of a config file, fills in SpreadPack's defaults, and checks the plugin's arguments. It
// leaves the stock defaults out, since they depend on feature gates that are not settled yet.
func Parse(data []byte) (*configv1.KubeSchedulerConfiguration, error) {
	// A config that comes with an error has only unknown or repeated fields. Those are reported below, with any other
	// problems.
	cfg, strictErr := decode(data)
	if cfg == nil {
		return nil, strictErr
	}
	// With no profile, or one with no name, the stock defaults would serve default-scheduler and take
	// the pods that have not opted in.
	if len(cfg.Profiles) == 0 {
		cfg.Profiles = BuiltIn().Profiles
	}
	if len(cfg.Profiles) == 1 && cfg.Profiles[0].SchedulerName == nil {
		cfg.Profiles[0].SchedulerName = ptr.To(DefaultSchedulerName)
	}
	lease := &cfg.LeaderElection
	client := &cfg.ClientConnection
	lease.ResourceName = cmp.Or(lease.ResourceName, DefaultLeaseName)
	lease.ResourceNamespace = cmp.Or(lease.ResourceNamespace, metav1.NamespaceSystem)
	client.QPS = cmp.Or(client.QPS, DefaultQPS)
	client.Burst = cmp.Or(client.Burst, DefaultBurst)

	if err := errors.Join(strictErr, checkArgs(cfg)); err != nil {
		return nil, err
	}
	return cfg, nil
}

// Complete returns cfg as the scheduler will run it: in the internal types, with
// the stock defaults for the current feature gates.
func Complete(cfg *configv1.KubeSchedulerConfiguration) (*schedulerconfig.KubeSchedulerConfiguration, error) {
	data, err := json.Marshal(cfg)
	if err != nil {
		return nil, err
	}
	complete := &schedulerconfig.KubeSchedulerConfiguration{}
	if _, _, err := scheme.Codecs.UniversalDecoder().Decode(data, nil, complete); err != nil {
		return nil, err
	}
	return complete, nil
}

// Enables reports whether a profile has SpreadPack at any extension point that
// bears on the choice of a node.
func Enables(profile configv1.KubeSchedulerProfile) bool {
	plugins := ptr.Deref(profile.Plugins, configv1.Plugins{})
	return slices.ContainsFunc(slices.Concat(plugins.MultiPoint.Enabled, plugins.PreFilter.Enabled, plugins.Score.Enabled),
		func(plugin configv1.Plugin) bool { return plugin.Name == spreadpack.Name })
}

// WithStandIns returns a copy of the profiles with the plugins of package nearby added to each profile that has
// SpreadPack with narrowing on. Those stand in for two slow stock PreFilters. They are added here, and named in no
// config file, so that a file keeps working in a build that has only the SpreadPack plugin.
func WithStandIns(profiles []configv1.KubeSchedulerProfile) []configv1.KubeSchedulerProfile {
	profiles = slices.Clone(profiles)
	for i, profile := range profiles {
		isNarrowingOff := slices.ContainsFunc(profile.PluginConfig, func(plugin configv1.PluginConfig) bool {
			if plugin.Name != spreadpack.Name {
				return false
			}
			args, err := pluginargs.Parse(plugin.Args.Raw)
			return err != nil || !args.Narrowing
		})
		if Enables(profile) && !isNarrowingOff {
			profiles[i] = nearby.Use(profile)
		}
	}
	return profiles
}

// checkArgs returns the problems with SpreadPack's arguments in all profiles, where the framework would stop at
// the first.
func checkArgs(cfg *configv1.KubeSchedulerConfiguration) error {
	var problems []error
	for i, profile := range cfg.Profiles {
		for j, plugin := range profile.PluginConfig {
			// Match in any letter case, so that a misspelt name is reported and not ignored.
			if !strings.EqualFold(plugin.Name, spreadpack.Name) {
				continue
			}
			path := fmt.Sprintf("profiles[%d].pluginConfig[%d]", i, j)
			if plugin.Name != spreadpack.Name {
				problems = append(problems, fmt.Errorf("%s.name: no plugin would get these args; write %s, not %s", path, spreadpack.Name, plugin.Name))
			}
			if !Enables(profile) {
				problems = append(problems, fmt.Errorf("profiles[%d].plugins: %s has args but is not enabled; copy the plugins block of the built-in profile", i, spreadpack.Name))
			}
			if _, err := pluginargs.Parse(plugin.Args.Raw); err != nil {
				for _, err := range utilerrors.Flatten(utilerrors.NewAggregate([]error{err})).Errors() {
					problems = append(problems, fmt.Errorf("%s.args: %w", path, err))
				}
			}
		}
	}
	return errors.Join(problems...)
}

package startup

import (
	"errors"
	"os"
	"strconv"

	"github.com/spf13/pflag"
	logsapi "k8s.io/component-base/logs/api/v1"
	logsjson "k8s.io/component-base/logs/json"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/spreadpack/spreadpack/internal/scheduler/config"
)

// describeFlags rewrites the help texts and defaults of the stock flags where they differ in this scheduler.
func describeFlags(flags *pflag.FlagSet) {
	const overrides = " Overrides the config file."
	for name, usage := range map[string]string{
		"config":                "Path to a KubeSchedulerConfiguration. Without one, the built-in profiles are served.",
		"kubeconfig":            "Path to the kubeconfig to use. Not needed inside a cluster." + overrides,
		"kube-api-qps":          "Requests per second to the API server." + overrides,
		"kube-api-burst":        "Burst of requests to the API server." + overrides,
		"kube-api-content-type": "Content type of requests to the API server." + overrides,
		"profiling":             "Serve profiles at /debug/pprof/." + overrides,
		"contention-profiling":  "Profile blocking too, if profiling is on." + overrides,
	} {
		flags.Lookup(name).Usage = usage
	}
	for name, value := range map[string]string{
		"bind-address":               "127.0.0.1",
		"leader-elect-resource-name": config.DefaultLeaseName,
		"kube-api-qps":               strconv.Itoa(config.DefaultQPS),
		"kube-api-burst":             strconv.Itoa(config.DefaultBurst),
	} {
		flag := flags.Lookup(name)
		// Unlike flags.Set, this leaves flag.Changed false.
		if err := flag.Value.Set(value); err != nil {
			panic(err)
		}
		flag.DefValue = value
	}
}

// applyFlags lets the flags that were given override cfg. The stock command silently ignores the client flags once
// there is a config file, which here there always is. It does apply the lease flags, but too late for our checks.
// applyFlags also points the two flags for checking tokens at cfg's kubeconfig, unless they were given.
func applyFlags(flags *pflag.FlagSet, cfg *configv1.KubeSchedulerConfiguration) error {
	client, lease := &cfg.ClientConnection, &cfg.LeaderElection
	optionalBool := func(name string) (*bool, error) {
		value, err := flags.GetBool(name)
		return &value, err
	}
	err := errors.Join(
		override(flags, "kubeconfig", flags.GetString, &client.Kubeconfig),
		override(flags, "kube-api-qps", flags.GetFloat32, &client.QPS),
		override(flags, "kube-api-burst", flags.GetInt32, &client.Burst),
		override(flags, "kube-api-content-type", flags.GetString, &client.ContentType),
		override(flags, "profiling", optionalBool, &cfg.EnableProfiling),
		override(flags, "contention-profiling", optionalBool, &cfg.EnableContentionProfiling),
		override(flags, "leader-elect", optionalBool, &lease.LeaderElect),
		override(flags, "leader-elect-resource-name", flags.GetString, &lease.ResourceName),
		override(flags, "leader-elect-resource-namespace", flags.GetString, &lease.ResourceNamespace),
	)
	// Left unset, these two would look for an in-cluster config: the tokens sent
	// to /metrics would be checked by another cluster, or by none.
	for _, name := range []string{"authentication-kubeconfig", "authorization-kubeconfig"} {
		if !flags.Changed(name) {
			err = errors.Join(err, flags.Set(name, client.Kubeconfig))
		}
	}
	return err
}

// override sets field to the named flag's value, if the user has given that flag.
func override[T string | float32 | int32 | *bool](flags *pflag.FlagSet, name string, get func(string) (T, error), field *T) error {
	if !flags.Changed(name) {
		return nil
	}
	value, err := get(name)
	*field = value
	return err
}

// text returns the named flag's value as a string.
func text(flags *pflag.FlagSet, name string) string {
	return flags.Lookup(name).Value.String()
}

// logEarly makes the first lines follow --logging-format. The stock command can
// apply its logging flags only once the feature gates are settled, which takes an
// answer from the API server; it then replaces this logger.
func logEarly(flags *pflag.FlagSet) {
	if text(flags, "logging-format") != logsapi.JSONLogFormat {
		return
	}
	logger, _ := logsjson.Factory{}.Create(*logsapi.NewLoggingConfiguration(), logsapi.LoggingOptions{ErrorStream: os.Stderr})
	klog.SetLogger(logger)
}

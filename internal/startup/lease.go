package startup

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/config"
)

// checkLease refuses the lease of the cluster's own scheduler, unless this one
// is configured to do that scheduler's work too.
func checkLease(cfg *configv1.KubeSchedulerConfiguration) error {
	lease := cfg.LeaderElection
	if !ptr.Deref(lease.LeaderElect, true) ||
		lease.ResourceNamespace != configv1.SchedulerDefaultLockObjectNamespace ||
		lease.ResourceName != configv1.SchedulerDefaultLockObjectName {
		return nil
	}
	for _, profile := range cfg.Profiles {
		if ptr.Deref(profile.SchedulerName, "") == v1.DefaultSchedulerName {
			return nil
		}
	}
	return fmt.Errorf("the lease %s/%s belongs to the cluster's own scheduler, which would stop if this one won it; "+
		"set leaderElection.resourceName or --leader-elect-resource-name to %s, or add a profile named %s to replace that scheduler",
		lease.ResourceNamespace, lease.ResourceName, config.DefaultLeaseName, v1.DefaultSchedulerName)
}

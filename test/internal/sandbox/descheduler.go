package sandbox

import (
	"context"
	"fmt"
	"path/filepath"
)

// deschedulerPolicy is what its own documentation gives for these two aims. The
// threshold is the share of its CPU and memory below which a node is emptied.
const deschedulerPolicy = `
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: compare
    pluginConfig:
      - {name: DefaultEvictor, args: {nodeFit: true, evictLocalStoragePods: true}}
      - {name: RemovePodsViolatingTopologySpreadConstraint}
      - {name: HighNodeUtilization, args: {thresholds: {cpu: %[1]d, memory: %[1]d}}}
    plugins:
      balance:
        enabled: [RemovePodsViolatingTopologySpreadConstraint, HighNodeUtilization]
`

// Deschedule runs bin/descheduler once.
func (c *Cluster) Deschedule(ctx context.Context, threshold int) error {
	policy, err := c.WriteFile("descheduler.yaml", fmt.Appendf(nil, deschedulerPolicy, threshold))
	if err != nil {
		return err
	}
	process, err := c.Run(filepath.Join(c.options.Root, "bin", "descheduler"), "--client-connection-kubeconfig="+c.Kubeconfig, "--policy-config-file="+policy,
		"--client-connection-qps=500", "--client-connection-burst=1000", "--bind-address="+loopback, "--secure-port=0")
	if err != nil {
		return err
	}
	code, err := process.Wait(ctx)
	if err == nil && code != 0 {
		err = fmt.Errorf("the descheduler exited with %d:\n%s", code, process.Log())
	}
	return err
}

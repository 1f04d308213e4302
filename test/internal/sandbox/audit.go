package sandbox

import (
	"bytes"
	"encoding/json"
	"os"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

const (
	auditPolicyFile = "audit-policy.yaml"
	auditLogFile    = "audit.log"

	// The control plane itself uses tokens of its own, so this is SpreadPack.
	auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, userGroups: ["system:serviceaccounts"]}
`
)

// Requests returns the API server's record of what service accounts have asked.
func (c *Cluster) Requests() ([]auditv1.Event, error) {
	log, err := os.ReadFile(c.path(auditLogFile))
	if err != nil {
		return nil, err
	}
	var events []auditv1.Event
	for line := range bytes.Lines(log) {
		var event auditv1.Event
		// The last line may be half written, as may one that a kill cut short.
		if json.Unmarshal(line, &event) == nil {
			events = append(events, event)
		}
	}
	return events, nil
}

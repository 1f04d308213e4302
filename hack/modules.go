//go:build modules

// Package hack keeps requirements in go.mod that "go mod tidy" would drop.
//
// k8s.io/kubernetes requires its staging modules at v0.0.0, which does not
// exist. Each needs a real version here, used or not, or "go list -m all" fails,
// and with it editors and scanners. A replace directive would break "go install".
package hack

import (
	_ "k8s.io/code-generator/pkg/namer"
	_ "k8s.io/cri-streaming/pkg/streaming"
	_ "k8s.io/sample-apiserver/pkg/apis/wardle"
	_ "k8s.io/sample-cli-plugin/pkg/cmd"
	_ "k8s.io/sample-controller/pkg/signals"
)

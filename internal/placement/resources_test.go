package placement_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/spreadpack/spreadpack/internal/placement"
)

func TestOnlyASilentContainerIsAssumedToUseMore(t *testing.T) {
	asking := func(names ...v1.ResourceName) []v1.Container {
		requests := v1.ResourceList{}
		for _, name := range names {
			requests[name] = resource.MustParse("0")
		}
		return []v1.Container{{Resources: v1.ResourceRequirements{Requests: requests}}}
	}
	both := asking(v1.ResourceCPU, v1.ResourceMemory)
	for name, tc := range map[string]struct {
		spec v1.PodSpec
		want placement.Resources
	}{
		"zero in so many words":   {v1.PodSpec{Containers: both, InitContainers: both}, placement.Resources{Pods: 1}},
		"no CPU":                  {v1.PodSpec{Containers: asking(v1.ResourceMemory)}, placement.Resources{MilliCPU: 100, Pods: 1}},
		"no memory":               {v1.PodSpec{Containers: asking(v1.ResourceCPU)}, placement.Resources{Memory: 200 << 20, Pods: 1}},
		"a silent init container": {v1.PodSpec{Containers: both, InitContainers: asking()}, placement.Resources{MilliCPU: 100, Memory: 200 << 20, Pods: 1}},
	} {
		want := placement.Usage{Requested: placement.Resources{Pods: 1}, Assumed: tc.want}
		if got := placement.UsageOf(&v1.Pod{Spec: tc.spec}); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

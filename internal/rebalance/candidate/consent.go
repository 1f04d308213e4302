package candidate

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

// AllowLabel gives a pod or a namespace a Consent that takes the place of the user's.
const AllowLabel = "spreadpack.io/allow"

// Consent is how far a workload may be interrupted. The zero value is AllowNone.
type Consent string

// Each value of Consent includes those before it.
const (
	AllowNone Consent = "none"
	// AllowRestart lets a pod be evicted first while another replica serves, and AllowDowntime even if none does.
	AllowRestart  Consent = "restart"
	AllowDowntime Consent = "downtime"
)

var consents = []Consent{AllowNone, AllowRestart, AllowDowntime}

// Includes reports whether c allows at least as much as other.
func (c Consent) Includes(other Consent) bool {
	// An empty or unknown c has the index -1, and counts as AllowNone.
	return max(0, slices.Index(consents, c)) >= slices.Index(consents, other)
}

// Validate returns an error unless c is a valid value of --allow, for a command whose highest consent is most.
func (c Consent) Validate(most Consent) error {
	if choices := ConsentsUpTo(most); !slices.Contains(choices, string(c)) {
		return fmt.Errorf("--allow cannot be %q; choose from %s", c, strings.Join(choices, ", "))
	}
	return nil
}

// ConsentsUpTo returns the values that --allow takes in a command whose highest consent is most.
func ConsentsUpTo(most Consent) (names []string) {
	for _, consent := range consents {
		if most.Includes(consent) {
			names = append(names, string(consent))
		}
	}
	return names
}

// Permissions is what the user has allowed.
type Permissions struct {
	Allow            Consent
	DeletesEmptyDirs bool
	// Force lets pods be evicted that no controller would make again.
	Force bool
	// MayInterrupt, unless it is nil, picks the owners that the user has been shown. A later
	// plan must not interrupt any other.
	MayInterrupt func(workload.ID) bool
}

// Includes reports whether p allows all the interruptions and the loss of emptyDir data that other does. It does not
// compare Force or MayInterrupt.
func (p Permissions) Includes(other Permissions) bool {
	if other.DeletesEmptyDirs && !p.DeletesEmptyDirs {
		return false
	}
	return p.Allow.Includes(other.Allow)
}

// Flags returns the command-line flags that give the permissions.
func (p Permissions) Flags() (flags []string) {
	if !AllowNone.Includes(p.Allow) {
		flags = append(flags, "--allow="+string(p.Allow))
	}
	if p.DeletesEmptyDirs {
		flags = append(flags, "--delete-emptydir-data")
	}
	if p.Force {
		flags = append(flags, "--force")
	}
	return flags
}

// Needs is what must be permitted before a pod is replaced. The zero value needs nothing.
type Needs struct {
	Consent Consent
	// EmptyDir names a volume whose data would be lost.
	EmptyDir string
	// Force is whether the pod would be gone for good.
	Force bool
}

// Flags returns the command-line flags that would permit what is needed.
func (n Needs) Flags() []string {
	return Permissions{Allow: n.Consent, DeletesEmptyDirs: n.EmptyDir != "", Force: n.Force}.Flags()
}

// consentFor returns the consent that counts for a pod. The pod's label overrules its namespace's, and that overrules the
// user's flag. A misspelt value allows nothing. label describes the label that has decided, and is empty if the flag has.
func (j *Judge) consentFor(pod *v1.Pod) (consent Consent, label string) {
	consent = j.Allow
	if value, found := j.neighbours.in(pod.Namespace).labels[AllowLabel]; found {
		consent = Consent(strings.ToLower(value))
		label = fmt.Sprintf("%s=%s on its namespace", AllowLabel, value)
	}
	if value, found := pod.Labels[AllowLabel]; found {
		consent = Consent(strings.ToLower(value))
		label = fmt.Sprintf("%s=%s on the pod", AllowLabel, value)
	}
	// The rules cap the consent: rebalancing never causes downtime, whatever is allowed.
	if consent.Includes(j.Rules.mostConsent) {
		return j.Rules.mostConsent, label
	}
	return consent, label
}

// Lacks returns the part of a pod's needs that has not been permitted.
func (c *Candidate) Lacks(pod *v1.Pod) Needs { return c.judge.lacks(pod, c.Needs(pod)) }

// lacks returns needs without the parts that have been permitted for the pod.
func (j *Judge) lacks(pod *v1.Pod, needs Needs) Needs {
	if consent, _ := j.consentFor(pod); consent.Includes(needs.Consent) {
		needs.Consent = ""
	}
	if j.DeletesEmptyDirs {
		needs.EmptyDir = ""
	}
	needs.Force = needs.Force && !j.Force
	return needs
}

// permissionHold returns a hold if replacing the pod takes a permission that has not been given.
func (c *Candidate) permissionHold(pod *v1.Pod) Hold {
	hold := c.judge.permissionHold(pod, c.Needs(pod))
	// A lone replica has a reason of its own, so that the report can tell it apart.
	if hold.Reason == EmptyDir && c.Surges() && len(c.Pods) == 1 {
		hold.Reason = LoneWithEmptyDir
	}
	return hold
}

// permissionHold returns a hold if not all that the pod needs has been permitted. A label that withholds consent is
// reported first, then the first flag that is missing, and last an interruption that the user has not been shown.
func (j *Judge) permissionHold(pod *v1.Pod, needs Needs) Hold {
	// lacks is the part of needs that has not been permitted.
	lacks := j.lacks(pod, needs)
	consent, label := j.consentFor(pod)
	// A pod that is evicted by force never comes back, so its label must allow downtime.
	forceExceedsConsent := needs.Force && consent != AllowDowntime
	exceedsConsent := lacks.Consent != "" || forceExceedsConsent
	interrupts := needs.Consent != "" || needs.Force
	switch {
	// A label overrules the flags, so asking the user for a flag would not help.
	case label != "" && exceedsConsent:
		return Hold{ConsentWithheld, label}
	case lacks.Consent == AllowRestart:
		return Hold{Reason: NeedsRestart}
	case lacks.Consent == AllowDowntime:
		return Hold{Reason: NeedsDowntime}
	case lacks.Force:
		return Hold{Reason: NoController}
	case lacks.EmptyDir != "":
		return Hold{EmptyDir, lacks.EmptyDir}
	// The user has agreed to a plan, and that did not show this workload as interrupted.
	case interrupts && j.MayInterrupt != nil && !j.MayInterrupt(workload.Of(pod)):
		return Hold{Reason: NotInPlan}
	}
	return Hold{}
}

// CordonHold judges the cordoning of the node of an operator's pod, which the operator may answer by restarting the pod.
// It returns the consent that this takes, and a hold if that has not been given.
func (c *Candidate) CordonHold(pod *v1.Pod) (Consent, Hold) {
	consent := Restart.needs(c, pod).Consent
	// A restart would wait for another replica to be ready, but the operator may act at once.
	serves := func(other *v1.Pod) bool { return other.UID != pod.UID && podutil.IsPodReady(other) }
	if !slices.ContainsFunc(c.Pods, serves) {
		consent = AllowDowntime
	}
	return consent, c.judge.permissionHold(pod, Needs{Consent: consent})
}

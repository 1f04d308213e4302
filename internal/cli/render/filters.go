package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"
	volumeutil "k8s.io/kubernetes/pkg/volume/util"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/phrase"
)

// wordTooLarge words a request that the nodes could not meet even if they were empty. ofAgent is whether the pod is a DaemonSet's.
func wordTooLarge(f diagnose.TooLarge, ofAgent bool) words {
	// AllNodes means that every node was rejected for this cause. NoneLarger means that only some were,
	// but that the others are too small as well.
	which := "these nodes: the largest"
	if f.AllNodes {
		which = "any node: the largest"
	} else if f.NoneLarger {
		which = "any node: the largest of these"
	}
	w := words{detail: fmt.Sprintf("It asks for %s %s, and is too large for %s has %s.", &f.Request, f.Resource, which, &f.Largest)}
	switch {
	case ofAgent:
		w.fix = do("Lower the request, or give the DaemonSet a node selector that leaves this node out.")
	case f.Largest.IsZero():
		w.fix = do(fmt.Sprintf("Add a node that has %s.", f.Resource))
	default:
		w.fix = do(fmt.Sprintf("Lower the request to %s or less, or add a larger node.", &f.Largest))
	}
	return w
}

// wordTaints words the rejection of nodes that are unreachable, or have taints that the pod does not tolerate. Only the latter have a fix.
func wordTaints(f diagnose.Tainted) (w words) {
	if len(f.Unreachable) > 0 {
		w.detail = "Unreachable: " + phrase.List(f.Unreachable) + "."
	}
	var taints []string
	for _, taint := range slices.Sorted(maps.Keys(f.Taints)) {
		taints = append(taints, fmt.Sprintf("%s (%s)", taint, phrase.Count(f.Taints[taint], "node")))
	}
	if len(taints) > 0 {
		w.detail = strings.TrimSpace(w.detail + " Not tolerated: " + phrase.List(taints) + ".")
		w.fix = do("Add a toleration if the pod belongs there, or remove that taint.")
	}
	return w
}

// wordUnselected words the rejection of nodes that do not match the pod's node selector or node affinity.
func wordUnselected(f diagnose.Unselected, nodes string) words {
	var needs []string
	if len(f.Labels) > 0 {
		needs = append(needs, labels.FormatLabels(f.Labels))
	}
	if f.Affinity != nil {
		needs = append(needs, wordSelector(f.Affinity))
	}
	if len(needs) == 0 {
		return words{detail: "The scheduler profile itself rules out " + nodes + "."}
	}
	return words{detail: "It needs a node with " + strings.Join(needs, " and ") + ".", fix: do("Label a node so, or relax the pod's selector.")}
}

// wordSelector words a node selector, as in "disk In [ssd] and gpu Exists, or zone In [a]".
func wordSelector(selector *v1.NodeSelector) string {
	var terms []string
	for _, term := range selector.NodeSelectorTerms {
		var parts []string
		for _, e := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			parts = append(parts, strings.TrimSuffix(fmt.Sprint(e.Key, " ", e.Operator, " ", e.Values), " []"))
		}
		terms = append(terms, strings.Join(parts, " and "))
	}
	return strings.Join(terms, ", or ")
}

// wordNeeds words the required pod affinity that the nodes do not satisfy.
func wordNeeds(f diagnose.NeedsPods) words {
	var needs []string
	for _, term := range f.Terms {
		needs = append(needs, fmt.Sprintf("a pod with %s in the same %s", term.Selector, term.Key))
	}
	return words{detail: "It needs " + strings.Join(needs, ", and ") + ".", fix: do("Start that pod first, make room beside it, or make the rule preferred.")}
}

// wordRepelled words a rejection by required anti-affinity, with the most specific case that applies. Of the pods in the
// way, f.Old are of another revision of the pod's workload, and f.Siblings of the same. f.Theirs means that the rule belongs
// to those pods, and not to the rejected pod.
func wordRepelled(f diagnose.Repelled) (detail, fix string) {
	switch {
	case f.Terminating != "":
		return fmt.Sprintf("A required anti-affinity rule on %s has it wait for %s, which is terminating.", f.Key, f.Terminating), ""
	case len(f.Old) > 0 && f.Theirs:
		return fmt.Sprintf("The old %s %s a required anti-affinity rule on %s. It repels the new pods, even if those no longer have it.",
			phrase.Named("pod", f.Old), phrase.For(len(f.Old), "has", "have"), f.Key), "Add a node."
	case len(f.Old) > 0:
		return fmt.Sprintf("Its required anti-affinity rule on %s keeps it away from the old %s.", f.Key, phrase.Named("pod", f.Old)), "Add a node, or make the rule preferred."
	case len(f.Siblings) > 0 && len(f.Siblings) == len(f.All) && !f.Theirs:
		// Only the workload's own replicas are in the way, so it has more replicas than domains.
		fix = fmt.Sprintf("Add a node with another %s, or lower the replicas.", f.Key)
		if f.Unavailable > 0 {
			fix += fmt.Sprintf(" Or drop the rule and let SpreadPack spread them, with a maxUnavailable of %d or more: the running pods keep the rule until they are replaced.", f.Unavailable)
		}
		return fmt.Sprintf("Its required anti-affinity rule allows one replica per %s, and each is taken, by %s. This replica can never fit on these nodes.", f.Key, phrase.List(f.Siblings)), fix
	case f.Theirs:
		return fmt.Sprintf("%s %s it with a required anti-affinity rule on %s.", phrase.List(f.All), phrase.For(len(f.All), "repels", "repel"), f.Key),
			"Add a node, or change that rule or this pod's labels."
	}
	return fmt.Sprintf("Its required anti-affinity rule on %s keeps it away from %s.", f.Key, phrase.List(f.All)), "Add a node, or make the rule preferred."
}

// wordSkewed words a rejection by DoNotSchedule spread constraints, with the pods that each counts in each domain. If the
// rejected nodes, whose names are in nodes, lack a constraint's label, it says only that. A tainted domain and an unmet
// minDomains each have a fix of their own, which replaces the general one. If there are several, the last wins.
func wordSkewed(f diagnose.Skewed, nodes string) (detail, fix string) {
	var keys, rules []string
	fix = "Make room in the domain with the fewest of these pods, raise maxSkew, or use ScheduleAnyway."
	for _, rule := range f.Rules {
		var domains []string
		for _, domain := range rule.Domains {
			text := fmt.Sprintf("%d in %s", domain.Pods, domain.Name)
			if domain.Tainted {
				text += " (tainted, but counted)"
				fix = "Set nodeTaintsPolicy: Honor, raise maxSkew, or use ScheduleAnyway."
			}
			domains = append(domains, text)
		}
		text := fmt.Sprintf("Its DoNotSchedule rule allows a skew of %d over %s, and the pods with %s are: %s.",
			rule.MaxSkew, rule.TopologyKey, metav1.FormatLabelSelector(rule.LabelSelector), phrase.List(domains))
		if wanted := int(ptr.Deref(rule.MinDomains, 0)); len(domains) < wanted {
			text += fmt.Sprintf(" With fewer than its minDomains of %d, the fewest counts as 0.", wanted)
			fix = "Add a node in another domain, or lower minDomains."
		}
		keys = append(keys, rule.TopologyKey)
		rules = append(rules, text)
	}
	if f.Unlabelled {
		return fmt.Sprintf("Its DoNotSchedule rules need the labels %s, which are not all on %s.", phrase.List(keys), nodes), "Label those nodes, or use ScheduleAnyway."
	}
	return strings.Join(rules, " "), fix
}

// wordClaims words the PersistentVolumeClaims that keep a pod from nodes. The fix is that of the last claim which has one.
func (o Output) wordClaims(f diagnose.Claims) words {
	var details []string
	w := words{fix: do("Check that the claims exist, and that their class has a volume or a provisioner for these nodes.")}
	for _, claim := range f.Claims {
		detail, fix := o.wordClaim(claim)
		details = append(details, detail)
		w.fix = cmp.Or(fix, w.fix)
	}
	w.detail = strings.Join(details, " ")
	return w
}

// wordClaim says what is wrong with one claim, and returns its fix, which may be empty.
func (o Output) wordClaim(c diagnose.Claim) (string, fix) {
	unbound := fmt.Sprintf("The claim %s, for %s, has no volume yet.", c.Name, c.Spec.Resources.Requests.Storage())
	switch c.State {
	case diagnose.Exclusive:
		return fmt.Sprintf("The claim %s is ReadWriteOncePod, and another pod has it.", c.Name), do("Remove that pod, or give this one a claim of its own.")
	case diagnose.NoDefaultClass:
		unbound += " It names no storage class, and none is the default."
		if len(c.Classes) == 0 {
			return unbound, do("Install a provisioner and make its class the default, or create a PersistentVolume with no class.")
		}
		return unbound, fix{
			"Make a class the default, and the claim gets it. There is " + phrase.List(c.Classes) + ":",
			o.kubectl("annotate", "--overwrite", "storageclass", c.Classes[0], volumeutil.IsDefaultStorageClassAnnotation+"=true"),
		}
	case diagnose.NoSuchClass:
		class := volumehelper.GetPersistentVolumeClaimClass(c.PersistentVolumeClaim)
		return fmt.Sprintf("%s Its storage class %q does not exist; there is %s.", unbound, class, cmp.Or(phrase.List(c.Classes), "none")),
			do("Create that class. A claim's own cannot be changed, so else delete the claim and make it again.")
	case diagnose.Stranded:
		// The volume is usable only from certain nodes, and none of those is left.
		return wordTie(c) + " There is no such node any more.",
			do("Bring such a node back. Or give up the data: delete the claim and then the pod, and make the claim again unless a StatefulSet does.")
	case diagnose.Tied:
		return wordTie(c), do("The volume cannot move, so make room or add a node where it is.")
	default:
		return unbound, fix{}
	}
}

// wordTie says which nodes a claim's volume can be used from, by its node affinity or else by its zone label.
func wordTie(c diagnose.Claim) string {
	if affinity := c.Volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		return fmt.Sprintf("The claim %s is bound to the volume %s, which needs a node with %s.", c.Name, c.Volume.Name, wordSelector(affinity.Required))
	}
	return fmt.Sprintf("The claim %s is bound to the volume %s, in zone %s.", c.Name, c.Volume.Name, c.Volume.Labels[v1.LabelTopologyZone])
}

package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/phrase"
)

// words is the text that describes a cause.
type words struct {
	reason, detail string
	fix            fix
}

// causes prints each cause with its detail and, if withFixes is set, with its fix.
func (p *printer) causes(causes []diagnose.Cause, withFixes bool) {
	for _, cause := range causes[:p.shown(len(causes), maxRows)] {
		w := p.wordCause(cause)
		if len(cause.Nodes) > 0 {
			p.paragraph("  ", phrase.Count(len(cause.Nodes), "node")+": "+w.reason)
		} else {
			p.paragraph("  ", strings.ToUpper(w.reason[:1])+w.reason[1:]+".")
		}
		p.paragraph("    ", w.detail)
		if withFixes {
			p.fix("    ", w.fix)
		}
	}
	p.more(len(causes), maxRows)
}

// wordCause puts a cause into words. Where its fact has no reason of its own, the scheduler's message is the reason.
func (o Output) wordCause(c diagnose.Cause) words {
	w := o.wordFact(c)
	w.reason = cmp.Or(w.reason, strings.TrimPrefix(c.Reason, "node(s) "))
	// In a standoff, the pod waits for old pods of its own Deployment.
	if c.Standoff != nil {
		o.addStandoff(&w, c)
	}
	return w
}

// wordFact words a cause by the type of its fact. For a filter's rejection it leaves the reason empty, for wordCause to fill in.
func (o Output) wordFact(c diagnose.Cause) words {
	nodes := phrase.List(c.Nodes)
	rejection := func(detail, advice string) words { return words{detail: detail, fix: do(advice)} }
	switch f := c.Fact.(type) {
	case diagnose.NoNodes:
		return words{reason: "the cluster has no nodes", fix: do("Add a node.")}
	case diagnose.NoController:
		return words{reason: "it has no controller to make it again", fix: do("Run it from a Deployment, StatefulSet or Job.")}
	case diagnose.Gated:
		return words{
			reason: fmt.Sprintf("it has %s: %s", phrase.Count(len(f.Gates), "scheduling gate"), phrase.List(f.Gates)),
			fix:    do("No scheduler looks at it until the controller that set a gate removes it from spec.schedulingGates."),
		}
	case diagnose.OldRevision:
		return words{
			"the pod " + f.Pod.Name + " is of an older revision than its StatefulSet's template",
			"The controller does not replace a pod while it waits for it to start.",
			fix{"Once the template is right, delete the pod:", o.kubectl("delete", "pod", f.Pod.Name, "-n", f.Pod.Namespace)},
		}
	case diagnose.UnknownScheduler:
		return wordUnknownScheduler(f)
	case diagnose.SchedulerDown:
		return o.wordSchedulerDown(f)
	case diagnose.NotCreated:
		return o.wordNotCreated(f)
	case diagnose.KubeletRefused:
		return words{
			fmt.Sprintf("the kubelet of %s has refused %s", f.Node, phrase.Count(f.Pods, "pod")),
			strings.TrimSuffix("It said: "+f.Reason+": "+f.Message, ": "),
			fix{"No scheduler can see that cause. Mend it, or keep new pods off the node and delete any that waits there:", o.kubectl("cordon", f.Node)},
		}
	case diagnose.DiskInUse:
		return words{
			"its disk is attached to another node",
			fmt.Sprintf("The claim %s is ReadWriteOnce, and the pod %s has it on %s.", f.Claim, f.User, f.Node),
			do("Run one pod at a time, or give each a claim of its own, as a StatefulSet does."),
		}
	case diagnose.PodLimit:
		return rejection("At the limit of pods: "+nodes+".", unlessAgent(c, "Add a node, or raise the kubelet's maxPods."))
	case diagnose.Shortage:
		return rejection(fmt.Sprintf("It asks for %s %s. The most that is free is %s, on %s.", &f.Request, f.Resource, &f.MostFree, f.Roomiest),
			unlessAgent(c, "Lower the request, or make room: remove pods from "+phrase.List(f.LargeEnough)+", or add a node like them."))
	case diagnose.TooLarge:
		return wordTooLarge(f, c.OfAgent)
	case diagnose.Tainted:
		return wordTaints(f)
	case diagnose.Cordoned:
		return rejection("Cordoned: "+nodes+".", "Uncordon a node.")
	case diagnose.Unselected:
		return wordUnselected(f, nodes)
	case diagnose.PortsTaken:
		detail := fmt.Sprintf("It needs host port %s, in use on %s.", phrase.List(f.Ports), nodes)
		if c.OfAgent {
			return rejection(detail, "Remove the pod that has the port, or choose another port.")
		}
		return rejection(detail, "Add a node, or use a Service in place of the host port.")
	case diagnose.Promised:
		return rejection(fmt.Sprintf("The room on %s is kept for the %s.", nodes, phrase.Named("pod", f.Nominees)),
			"Add a node. If a nominated pod is stuck, deleting it frees its room.")
	case diagnose.BadAffinity:
		return rejection("", "Correct the pod's affinity rules.")
	case diagnose.NeedsPods:
		return wordNeeds(f)
	case diagnose.Repelled:
		return rejection(wordRepelled(f))
	case diagnose.Skewed:
		return rejection(wordSkewed(f, nodes))
	case diagnose.Claims:
		return o.wordClaims(f)
	case diagnose.AttachLimit:
		return rejection(fmt.Sprintf("The driver %s allows %s on %s, and %d %s taken.", f.Driver, phrase.Count(f.Limit, "volume"), f.Node, f.Taken, phrase.For(f.Taken, "is", "are")),
			"Add a node, or remove a pod that has such a volume.")
	}
	return rejection("On "+nodes+".", "")
}

// unlessAgent returns text, or other advice for a DaemonSet's pod, which can use only one node.
func unlessAgent(c diagnose.Cause, text string) string {
	if c.OfAgent {
		return roomForAgent(c.Nodes)
	}
	return text
}

// roomForAgent returns the advice for a DaemonSet's pod whose nodes are too full.
func roomForAgent(nodes []string) string {
	return "A DaemonSet's pod can use no other node. Remove a pod from " + phrase.List(nodes) +
		", or give the DaemonSet a priority class above the pods there, such as system-node-critical."
}

func wordUnknownScheduler(f diagnose.UnknownScheduler) words {
	w := words{
		fmt.Sprintf("no scheduler is named %q", f.Name), "Known schedulers: " + phrase.List(f.Known) + ".",
		do("Install that scheduler, or change schedulerName in the pod's template."),
	}
	if f.Near != "" {
		w.fix = do(fmt.Sprintf("Did you mean %q? Correct schedulerName in the pod's template; a pod's own cannot be changed.", f.Near))
	}
	return w
}

// wordSchedulerDown words a scheduler that is known but not running, with the evidence for that. SpreadPack (f.Ours) and
// kube-scheduler (f.Stock) each have a fix of their own.
func (o Output) wordSchedulerDown(f diagnose.SchedulerDown) words {
	w := words{
		reason: fmt.Sprintf("the name %q is right, but that scheduler is not running", f.Name),
		fix:    do("Start that scheduler, or change schedulerName in the pod's template."),
	}
	switch since := f.For.Round(time.Second); {
	case f.Missing:
		w.detail = "There is no lease " + f.Lease.Name + ", so it is not installed, or has never started."
	case f.Ignored.Name != "":
		w.detail = fmt.Sprintf("It has not looked at the pod %s in at least %s, nor at any later one.", f.Ignored, since)
	case since > 0:
		w.detail = fmt.Sprintf("Nobody holds the lease %s. It was last renewed at least %s ago.", f.Lease, since)
	default:
		w.detail = fmt.Sprintf("Nobody holds the lease %s.", f.Lease)
	}
	if f.Ours {
		w.fix = fix{"Install it, or see why its pods are not ready:", o.kubectl("get", "pods", "-A", "-l", workload.InstallSelector)}
	} else if f.Stock {
		w.fix = do("Check kube-scheduler on the control plane.")
	}
	return w
}

func (o Output) wordNotCreated(f diagnose.NotCreated) words {
	w := words{"the API server refuses to create its pods", f.Message, do("Correct what the message names.")}
	if f.BySurge {
		w.fix = fix{
			"Raise the quota. Or, if it has room for the replicas but not for one more, have an old pod go first:",
			o.setStrategy(f.Deployment, `{"rollingUpdate":{"maxSurge":0,"maxUnavailable":1}}`),
		}
	}
	return w
}

// addStandoff extends the words for a cause in which a new pod waits for old pods of its own Deployment.
// It appends whether the rollout will go on, and replaces the fix with one for the rollout.
func (o Output) addStandoff(w *words, c diagnose.Cause) {
	standoff := c.Standoff
	verdict, remedy := o.wordStandoff(standoff)
	repelled, byRule := c.Fact.(diagnose.Repelled)
	_, byDisk := c.Fact.(diagnose.DiskInUse)
	// For anti-affinity and for disks, the detail has named the old pods already.
	if !byRule && !byDisk {
		verdict = "It would fit without the old " + phrase.Named("pod", standoff.Blockers) + ". " + verdict
	}
	switch {
	case byDisk && standoff.State == diagnose.Terminating:
		verdict = "It gets the disk once that pod has gone."
	case byDisk && c.IsDeadlock():
		remedy = o.recreate(standoff.Deployment)
	case repelled.Theirs && c.IsDeadlock():
		// Only the old pods have the anti-affinity rule, so nothing but a later restart spreads the new pods.
		remedy = fix{remedy.text + " The new pods will gather on the first node that is freed, so afterwards run:", o.restart(standoff.Deployment)}
	}
	w.detail = strings.TrimSpace(w.detail + " " + verdict)
	w.fix = remedy
}

// wordStandoff says whether and why a rollout whose new pod waits for old pods will finish, and what to do if it will not.
func (o Output) wordStandoff(s *diagnose.Standoff) (verdict string, _ fix) {
	switch {
	case s.State == diagnose.Terminating:
		return "It gets a node once the terminating pods have gone.", fix{}
	case s.State == diagnose.FreeToGo:
		return "The rollout goes on once the old pods have gone, and they are free to.", fix{}
	case s.State == diagnose.AwaitingReadiness:
		return "No old pod is removed while the new " + phrase.Named("pod", s.Unready) + phrase.For(len(s.Unready), " is", " are") + " not ready.",
			fix{"If that lasts, see why:", o.kubectl("describe", "pod", s.Unready[0], "-n", s.Deployment.Namespace)}
	case s.Budget == nil:
		// The rollout looks deadlocked, but the Deployment and so its maxUnavailable are not known.
		return "If maxUnavailable lets no more old pods go, the rollout cannot finish.", do("Raise maxUnavailable, add a node, or delete an old pod.")
	}
	verdict = fmt.Sprintf("With maxUnavailable at %d, %d of %d replicas must stay available, and %d %s running. So no old pod is removed, and the rollout cannot finish.",
		s.Budget.Unavailable, s.Budget.MinAvailable(), s.Budget.Replicas, s.Running, phrase.For(s.Running, "is", "are"))
	if len(s.Useless) > 0 {
		verdict += fmt.Sprintf(" The unready %s would be removed first, which frees no node.", phrase.Named("pod", s.Useless))
	}
	// Domains is set if the pod's own anti-affinity has fewer domains than replicas, and then no maxUnavailable would help.
	// The unready old pods count as domains here, since their nodes may be down, and add domains once they are back.
	if s.Domains > 0 && s.Domains+len(s.Useless) < s.Budget.Replicas {
		return verdict + fmt.Sprintf(" Besides, its rule allows one replica per %s, and its nodes have %d, so replica %d can never fit.", s.Key, s.Domains, s.Domains+1),
			do(fmt.Sprintf("Add nodes. Or lower the replicas to %d, and set maxUnavailable to at least 1.", s.Domains))
	}
	return verdict, do(fmt.Sprintf("Raise maxUnavailable to %d, add a node, or delete the old pods one at a time.", s.Unavailable()))
}

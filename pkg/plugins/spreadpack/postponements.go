package spreadpack

import (
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/cache"
)

// A postponement is what is remembered of a pod that has been sent back to wait for better room.
type postponement struct {
	// why is the reason, and awaits the node where room is coming. Both are empty unless the pod's last cycle postponed it.
	why, awaits string
	// waitingSince is when the pod first waited for a zone, or zero.
	waitingSince time.Time
	dismissal    dismissal
}

// postponements holds the postponement of each pod that has had to wait. It is safe for concurrent use.
type postponements struct {
	// inVain has the UIDs of the ReplicaSets of which a pod has waited for a zone until its time ran out.
	inVain *utilcache.Expiring

	mu sync.Mutex
	// byController is keyed by the UID of the controller, or "" if there is none, and then by the UID of the pod.
	byController map[types.UID]map[types.UID]postponement
}

func newPostponements() *postponements {
	return &postponements{inVain: utilcache.NewExpiring(), byController: map[types.UID]map[types.UID]postponement{}}
}

// controllerOf returns the UID of the pod's controller, or "" if it has none.
func controllerOf(pod *v1.Pod) types.UID {
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		return controller.UID
	}
	return ""
}

// of returns the pod's postponement, or the zero value if the pod was never postponed.
func (all *postponements) of(pod *v1.Pod) postponement {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byController[controllerOf(pod)][pod.UID]
}

func (all *postponements) set(pod *v1.Pod, p postponement) {
	all.mu.Lock()
	defer all.mu.Unlock()
	controller := controllerOf(pod)
	if all.byController[controller] == nil {
		all.byController[controller] = map[types.UID]postponement{}
	}
	all.byController[controller][pod.UID] = p
}

// lift clears the reason and the awaited node at the start of a pod's cycle, which will decide anew whether the
// pod waits. It keeps the start time and the dismissal, which limit how long the pod may wait in all.
func (all *postponements) lift(pod *v1.Pod) {
	if p := all.of(pod); p.why != "" {
		all.set(pod, postponement{waitingSince: p.waitingSince, dismissal: p.dismissal})
	}
}

// forget drops the postponement of a pod that is bound or deleted.
func (all *postponements) forget(pod *v1.Pod) {
	all.mu.Lock()
	defer all.mu.Unlock()
	controller := controllerOf(pod)
	delete(all.byController[controller], pod.UID)
	if len(all.byController[controller]) == 0 {
		delete(all.byController, controller)
	}
}

// forgetDeleted registers an event handler that forgets each pod when it is deleted.
func (all *postponements) forgetDeleted(pods cache.SharedInformer) error {
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(object any) {
		if tombstone, missed := object.(cache.DeletedFinalStateUnknown); missed {
			object = tombstone.Obj
		}
		if pod, known := object.(*v1.Pod); known {
			all.forget(pod)
		}
	}})
	return err
}

// awaitedBySiblings returns the nodes that the other pods of the pod's ReplicaSet wait for.
func (all *postponements) awaitedBySiblings(pod *v1.Pod) (nodes []string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for uid, p := range all.byController[controllerOf(pod)] {
		if uid != pod.UID && p.awaits != "" {
			nodes = append(nodes, p.awaits)
		}
	}
	return nodes
}

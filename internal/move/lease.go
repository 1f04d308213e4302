package move

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// The steering lease is how a scheduler shows that it runs and follows marks. It is
// not the leader's lease, because an older release holds that one too, and a
// scheduler that elects no leader has none.
const (
	// LeaseSuffix follows the name of the leader's lease.
	LeaseSuffix = "-steering"

	leaseLabel         = "spreadpack.io/steering"
	profilesAnnotation = "spreadpack.io/profiles"

	renewInterval = 2 * time.Second
	// silence is how long the lease may go without renewal before its scheduler counts as down.
	silence = 5 * renewInterval
	// maxSkew is how far our clock may be from the scheduler's, which also checks a move's deadline.
	maxSkew = 2 * time.Minute
)

// KeepLease renews the steering lease until ctx ends. All replicas of a scheduler share one.
func KeepLease(ctx context.Context, client kubernetes.Interface, name types.NamespacedName, profiles []string) {
	leases := client.CoordinationV1().Leases(name.Namespace)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		lease, err := leases.Get(ctx, name.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			_, err = leases.Create(ctx, renewed(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name.Name}}, profiles), metav1.CreateOptions{})
		case err == nil:
			_, err = leases.Update(ctx, renewed(lease, profiles), metav1.UpdateOptions{})
		}
		// These two errors mean that another replica has just written the lease.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			klog.FromContext(ctx).Error(err, "Could not renew the lease that lets pods be moved", "lease", name)
		}
	}, renewInterval)
}

func renewed(lease *coordinationv1.Lease, profiles []string) *coordinationv1.Lease {
	metav1.SetMetaDataLabel(&lease.ObjectMeta, leaseLabel, "true")
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, profilesAnnotation, strings.Join(profiles, ","))
	lease.Spec.RenewTime = ptr.To(metav1.NowMicro())
	return lease
}

// AwaitLease waits until it has seen the steering lease of each profile renewed, which shows that its scheduler runs and
// sends a move's new pod to the target. It fails if that takes longer than the constant silence, or if our clock
// is far off the scheduler's.
func AwaitLease(ctx context.Context, client kubernetes.Interface, profiles sets.Set[string]) error {
	// silent has the profiles with no renewal seen yet. announced has those that any lease names, renewed or not.
	silent := profiles.Clone()
	announced := sets.New[string]()
	// A lease outlives its scheduler, and clocks may differ. So only a change of its time shows that the scheduler is alive.
	firstSeen := map[types.UID]*metav1.MicroTime{}
	giveUp := time.Now().Add(silence)
	err := wait.PollUntilContextCancel(ctx, renewInterval/10, true, func(ctx context.Context) (bool, error) {
		// This is noted before the request, so that a slow answer from before the limit is not taken as the last word.
		isLastLook := time.Now().After(giveUp)
		leases, err := client.CoordinationV1().Leases(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: leaseLabel})
		if err != nil {
			return false, fmt.Errorf("looking for the scheduler's lease: %w", err)
		}
		for _, lease := range leases.Items {
			served := strings.Split(lease.Annotations[profilesAnnotation], ",")
			renewal := lease.Spec.RenewTime
			announced.Insert(served...)
			firstSeen[lease.UID] = cmp.Or(firstSeen[lease.UID], renewal)
			if renewal == nil || renewal.Equal(firstSeen[lease.UID]) || !silent.HasAny(served...) {
				continue
			}
			if skew := time.Since(renewal.Time).Abs(); skew > maxSkew {
				return false, fmt.Errorf("this machine's clock is %s off the scheduler's, so moves would miss their deadlines; set the clock", skew.Round(time.Second))
			}
			silent.Delete(served...)
		}
		return silent.Len() == 0 || isLastLook, nil
	})
	if err != nil || silent.Len() == 0 {
		return err
	}
	profile := sets.List(silent)[0]
	if announced.Has(profile) {
		return fmt.Errorf("the scheduler %q is down, or has gone back to a release that cannot steer moves; start it, or upgrade it", profile)
	}
	return fmt.Errorf("the scheduler %q does not steer moves: it is too old, is not running, or may not write its lease named *%s; "+
		"upgrade it and its roles, as manifests/install.yaml has them", profile, LeaseSuffix)
}

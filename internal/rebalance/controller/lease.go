package controller

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// The lease's timing is that of Kubernetes' own controllers.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// lead waits to win the lease, and then runs work, whose context ends if the lease is lost. That loss is an error.
// It gives the lease up only once work has returned, so that the next leader finds no move that is still being undone.
func lead(ctx context.Context, config *rest.Config, lease types.NamespacedName, work func(context.Context)) error {
	host, _ := os.Hostname() // It is only for people to read.
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, lease.Namespace, lease.Name,
		resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}, config, renewDeadline)
	if err != nil {
		return err
	}
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { won <- term }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	// The election outlives ctx, so that the lease is still renewed while work winds down.
	electing, release := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { elector.Run(electing) })
	defer running.Wait()
	defer release()

	select {
	case <-ctx.Done():
		return nil
	case term := <-won:
		// term ends when the lease is lost.
		working, stop := context.WithCancel(ctx)
		defer stop()
		context.AfterFunc(term, stop)
		work(working)
	}
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("lost the lease %s", lease)
}

package controller

import (
	"context"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
)

// pauseAnnotation on the rebalancer's own Deployment keeps it from changing anything. Any value
// but "false" counts, since whoever sets it is in a hurry.
const pauseAnnotation = "spreadpack.io/paused"

// A pause follows that annotation, and ends the work in hand when it is set.
type pause struct {
	mutex     sync.Mutex
	on        bool
	interrupt context.CancelFunc
}

// follow reads the annotation from the controller's Deployment, and reports whether a pause has just begun or ended.
func (p *pause) follow(own *appsv1.Deployment) (changed bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	value, isSet := own.Annotations[pauseAnnotation]
	was := p.on
	p.on = isSet && value != "false"
	if p.on && !was && p.interrupt != nil {
		p.interrupt()
	}
	return p.on != was
}

func (p *pause) isOn() bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.on
}

// until returns a context that ends when the next pause begins.
func (p *pause) until(ctx context.Context) (context.Context, context.CancelFunc) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	ctx, p.interrupt = context.WithCancel(ctx)
	return ctx, p.interrupt
}

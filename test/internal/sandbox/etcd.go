package sandbox

import (
	"context"
	"fmt"
	"net"
	"net/url"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

func (c *Cluster) startEtcd(ctx context.Context) error {
	anyPort := []url.URL{{Scheme: "http", Host: net.JoinHostPort(loopback, "0")}}
	config := embed.NewConfig()
	config.Dir = c.path("etcd")
	config.ListenClientUrls, config.AdvertiseClientUrls = anyPort, anyPort
	config.ListenPeerUrls, config.AdvertisePeerUrls = anyPort, anyPort
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.EnableGRPCGateway = false
	config.UnsafeNoFsync = true
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())

	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return fmt.Errorf("starting etcd: %w", err)
	}
	c.cleanups = append(c.cleanups, etcd.Close)
	c.etcdURL = "http://" + etcd.Clients[0].Addr().String()
	select {
	case <-etcd.Server.ReadyNotify():
		return nil
	case err := <-etcd.Err():
		return fmt.Errorf("starting etcd: %w", err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

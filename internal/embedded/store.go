package embedded

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"recua.dev/recua/api/v1alpha1"
)

const (
	// keyPrefix is part of the stored format.
	keyPrefix = "/registry"
	// maxSocketPath is macOS's limit, the lower of the two.
	maxSocketPath = 103
)

// Store is a connection to the etcd that holds the objects.
type Store struct {
	endpoint string
	client   *clientv3.Client
	// etcd is nil when another process runs it.
	etcd *embed.Etcd
	// temp holds the socket when the store's own path is too long for one.
	temp string
}

// OpenStore runs etcd on dir. It listens only on a Unix socket in a private folder.
func OpenStore(ctx context.Context, dir string) (_ *Store, err error) {
	s := &Store{}
	defer func() {
		if err != nil {
			s.Close()
			err = fmt.Errorf("opening the store in %s: %w", dir, err)
		}
	}()
	socket, err := s.placeSocket(dir)
	if err != nil {
		return nil, err
	}
	if s.etcd, err = embed.StartEtcd(etcdConfig(dir, socket)); err != nil {
		return nil, err
	}
	select {
	case <-s.etcd.Server.ReadyNotify():
	case <-ctx.Done():
		s.etcd.Server.Stop()
		return nil, ctx.Err()
	}
	return s, s.connect(socket)
}

// DialStore connects to the etcd that another process runs on dir.
func DialStore(dir string) (*Store, error) {
	socket := socketIn(dir)
	if target, err := os.Readlink(socket); err == nil {
		socket = target
	}
	s := &Store{}
	return s, s.connect(socket)
}

func socketIn(dir string) string { return filepath.Join(dir, "etcd.sock") }

// placeSocket returns where etcd can listen, and makes sure that DialStore finds it.
func (s *Store) placeSocket(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	socket := socketIn(dir)
	if err := os.Remove(socket); err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	// The path also has to pass through a URL unchanged.
	if len(socket) <= maxSocketPath && (&url.URL{Path: socket}).EscapedPath() == socket {
		return socket, nil
	}
	temp, err := os.MkdirTemp("/tmp", "recua-")
	if err != nil {
		return "", err
	}
	s.temp = temp
	return socketIn(temp), os.Symlink(socketIn(temp), socket)
}

func etcdConfig(dir, socket string) *embed.Config {
	config := embed.NewConfig()
	config.Dir = filepath.Join(dir, "etcd")
	config.ListenClientUrls = []url.URL{{Scheme: "unix", Path: socket}}
	config.AdvertiseClientUrls = config.ListenClientUrls
	config.ListenPeerUrls = nil
	config.EnableGRPCGateway = false
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	// A lone member still waits out an election at start, and shorter ticks than these show as idle CPU.
	config.TickMs, config.ElectionMs = 40, 200
	// The log is kept in memory between snapshots, and there is no follower to catch up.
	config.SnapshotCount, config.SnapshotCatchUpEntries = 500, 10
	config.MaxWalFiles, config.MaxSnapFiles = 2, 2
	return config
}

func (s *Store) connect(socket string) (err error) {
	s.endpoint = "unix://" + socket
	s.client, err = clientv3.New(clientv3.Config{Endpoints: []string{s.endpoint}, Logger: zap.NewNop()})
	return err
}

// Close ends the connection, and stops etcd if this process runs it.
func (s *Store) Close() {
	if s.client != nil {
		_ = s.client.Close()
	}
	if s.etcd != nil {
		s.etcd.Close()
	}
	if s.temp != "" {
		_ = os.RemoveAll(s.temp)
	}
}

func objectPrefix() string { return keyPrefix + "/" + v1alpha1.GroupVersion.Group + "/" }

// Objects returns every stored object as JSON, all as of one moment, by RESOURCE/NAMESPACE/NAME.
func (s *Store) Objects(ctx context.Context) (map[string][]byte, error) {
	reply, err := s.client.Get(ctx, objectPrefix(), clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	objects := make(map[string][]byte, len(reply.Kvs))
	for _, kv := range reply.Kvs {
		objects[strings.TrimPrefix(string(kv.Key), objectPrefix())] = kv.Value
	}
	return objects, nil
}

// Put stores an object that Objects returned, with its identity, age and status.
func (s *Store) Put(ctx context.Context, path string, object []byte) error {
	_, err := s.client.Put(ctx, objectPrefix()+path, string(object))
	return err
}

// Package logs reads the output of a Model's engines: from files under recua up, and from pods on a cluster.
package logs

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

const (
	// maxLine is the length at which a line is split.
	maxLine = 64 << 10
	// rescan is how often a follower looks for new members.
	rescan = 500 * time.Millisecond
)

// Member names the log of one pod or process.
type Member struct {
	Namespace, Model, Replica, Name string
	// Pod and Attempt are set on a cluster, where each attempt has a log of its own.
	Pod     string
	Attempt int32
}

// Options say which lines to read.
type Options struct {
	// Replica, Member and Role narrow the logs when they are set.
	Replica, Member string
	Role            v1alpha1.Role
	// Tail is how many of the last lines of each log to start with; negative means all.
	Tail int
	// Follow goes on until the context ends, and takes in the replicas that come later.
	Follow bool
	// Previous reads the run before the present one.
	Previous bool
}

// Source opens logs. The error for one that is not there, or not yet, matches fs.ErrNotExist.
type Source interface {
	Open(ctx context.Context, member Member, options Options) (io.ReadCloser, error)
}

// Line is one line of a log, without its line end.
type Line struct {
	// From is the replica, followed by /MEMBER for all but its leader.
	From string `json:"from"`
	Text string `json:"text"`
}

// Reader reads the logs of one Model.
type Reader struct {
	Client client.Reader
	Source Source
	Model  client.ObjectKey
	Options
}

// ErrNone means that no selected replica has written a log.
var ErrNone = errors.New("no log")

// Read hands each line to emit, which is never called twice at once.
func (r Reader) Read(ctx context.Context, emit func(Line) error) error {
	if r.Follow && !r.Previous {
		return r.follow(ctx, emit)
	}
	r.Follow = false
	replicas, err := r.replicas(ctx)
	if err != nil {
		return err
	}
	if files, ok := r.Source.(Files); ok && len(replicas) == 0 && r.Replica == "" && r.Role == "" {
		// A Model that is stopped or idle has no Replica, but the log of its last one is still there.
		replicas, r.Previous = files.lastReplica(r.Model), false
	}
	found := false
	for _, replica := range replicas {
		read, err := r.readReplica(ctx, replica, emit)
		if err != nil {
			return err
		}
		found = found || read
	}
	if !found {
		return ErrNone
	}
	return nil
}

func (r Reader) readReplica(ctx context.Context, replica v1alpha1.Replica, emit func(Line) error) (found bool, err error) {
	for _, member := range r.members(replica) {
		err := r.copy(ctx, member, r.Options, emit)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
		found = found || err == nil
	}
	failure := replica.Status.LastFailure
	if found || failure == nil || len(failure.Log) == 0 || r.Member != "" {
		return found, nil
	}
	// A failed pod is replaced, and all that is left of its log is in the status.
	lines := failure.Log
	if r.Tail >= 0 {
		lines = lines[max(len(lines)-r.Tail, 0):]
	}
	for _, text := range lines {
		if err := emit(Line{From: replica.Name, Text: text}); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (r Reader) follow(ctx context.Context, emit func(Line) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var turn sync.Mutex
	inTurn := func(line Line) error {
		turn.Lock()
		defer turn.Unlock()
		return emit(line)
	}
	group.Go(func() error {
		followed := map[Member]context.CancelFunc{}
		for options := r.Options; ; options.Tail = -1 {
			replicas, err := r.replicas(ctx)
			if err != nil {
				return err
			}
			present := map[Member]context.CancelFunc{}
			for _, replica := range replicas {
				for _, member := range r.members(replica) {
					if present[member] = followed[member]; present[member] == nil {
						memberCtx, stop := context.WithCancel(ctx)
						present[member] = stop
						group.Go(func() error { return r.followMember(memberCtx, member, options, inTurn) })
					}
					delete(followed, member)
				}
			}
			for _, stop := range followed {
				// The delay lets the last lines of a member that has gone come through.
				time.AfterFunc(rescan, stop)
			}
			followed = present
			if !pause(ctx, rescan) {
				return ctx.Err()
			}
		}
	})
	return group.Wait()
}

// followMember waits for a log to appear, and takes it up again at its end when the server closes the stream.
func (r Reader) followMember(ctx context.Context, member Member, options Options, emit func(Line) error) error {
	for {
		switch err := r.copy(ctx, member, options, emit); {
		case err == nil:
			options.Tail = 0
		case errors.Is(err, fs.ErrNotExist):
			if options.Tail > 0 {
				options.Tail = -1
			}
		case ctx.Err() == nil:
			return err
		}
		if !pause(ctx, rescan) {
			return nil
		}
	}
}

func (r Reader) copy(ctx context.Context, member Member, options Options, emit func(Line) error) error {
	log, err := r.Source.Open(ctx, member, options)
	if err != nil {
		return err
	}
	defer log.Close()
	from := strings.TrimSuffix(member.Replica+"/"+member.Name, "/0")
	for lines := bufio.NewReaderSize(log, maxLine); ; {
		text, _, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading the log of %s: %w", from, err)
		}
		if err := emit(Line{From: from, Text: lastDrawn(string(text))}); err != nil {
			return err
		}
	}
}

// lastDrawn returns the final state of a line that a progress bar has drawn again and again.
func lastDrawn(text string) string {
	text = strings.TrimRight(text, "\r")
	return text[strings.LastIndexByte(text, '\r')+1:]
}

func (r Reader) replicas(ctx context.Context) ([]v1alpha1.Replica, error) {
	var list v1alpha1.ReplicaList
	if err := r.Client.List(ctx, &list, client.InNamespace(r.Model.Namespace), client.MatchingLabels{v1alpha1.LabelModel: r.Model.Name}); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(replica v1alpha1.Replica) bool {
		return replica.Name != cmp.Or(r.Replica, replica.Name) || replica.Spec.Role != cmp.Or(r.Role, replica.Spec.Role)
	}), nil
}

func (r Reader) members(replica v1alpha1.Replica) []Member {
	listed := replica.Status.Members
	if len(listed) == 0 {
		// During a back-off nothing runs, but the leader's file is still there.
		listed = []v1alpha1.Member{{Name: "0"}}
	}
	var members []Member
	for _, m := range listed {
		member := Member{Namespace: replica.Namespace, Model: r.Model.Name, Replica: replica.Name, Name: m.Name, Pod: m.Pod}
		if m.Pod != "" {
			member.Attempt = replica.Status.Attempt
		}
		if m.Name == cmp.Or(r.Member, m.Name) {
			members = append(members, member)
		}
	}
	return members
}

// pause reports whether the context outlasted d.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

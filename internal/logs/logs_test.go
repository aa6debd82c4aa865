package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/testkit"
)

// listed is an API server that holds these Replicas.
type listed struct {
	client.Reader
	replicas []v1alpha1.Replica
}

func (l listed) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	list.(*v1alpha1.ReplicaList).Items = slices.Clone(l.replicas)
	return nil
}

func replica(name string, role v1alpha1.Role, members ...string) v1alpha1.Replica {
	r := v1alpha1.Replica{Spec: v1alpha1.ReplicaSpec{Role: role}}
	r.Namespace, r.Name = "ns", name
	for _, member := range members {
		r.Status.Members = append(r.Status.Members, v1alpha1.Member{Name: member})
	}
	return r
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func reader(h home.Home, options Options, replicas ...v1alpha1.Replica) Reader {
	return Reader{Client: listed{replicas: replicas}, Source: Files(h), Model: client.ObjectKey{Namespace: "ns", Name: "m"}, Options: options}
}

func TestOptionsPickTheLines(t *testing.T) {
	h := home.Home(t.TempDir())
	write(t, h.Log("ns", "m", "a", "0"), "1\r\n10%\r100%\n3")
	write(t, h.Log("ns", "m", "a", "1"), "w\n")
	write(t, h.PreviousLog("ns", "m", "a", "0"), "old\n")
	gone := replica("b", v1alpha1.RolePrefill)
	gone.Status.LastFailure = &v1alpha1.Failure{Log: []string{"x", "last words"}}
	for options, want := range map[Options]string{
		{Tail: -1}:                               "a:1 a:100% a:3 a/1:w b:x b:last words",
		{Tail: 1}:                                "a:3 a/1:w b:last words",
		{Tail: 0}:                                "",
		{Tail: 9, Member: "1"}:                   "a/1:w",
		{Tail: 9, Role: v1alpha1.RolePrefill}:    "b:x b:last words",
		{Tail: 9, Replica: "a", Previous: true}:  "a:old",
		{Tail: 9, Member: "1", Previous: true}:   ErrNone.Error(),
		{Tail: 9, Replica: "../../../elsewhere"}: ErrNone.Error(),
	} {
		var got []string
		err := reader(h, options, replica("a", v1alpha1.RoleDecode, "0", "1"), gone).Read(t.Context(), func(line Line) error {
			got = append(got, line.From+":"+line.Text)
			return nil
		})
		if err != nil {
			got = append(got, err.Error())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v: got %q, want %q", options, got, want)
		}
	}
}

func TestTailCountsLinesAcrossBlocks(t *testing.T) {
	h := home.Home(t.TempDir())
	var lines []string
	for i := range 20000 {
		lines = append(lines, fmt.Sprintln(i))
	}
	write(t, h.Log("ns", "m", "a", "0"), strings.Join(lines, ""))
	for _, n := range []int{1, 5461, 5462, 19999, 20000, 30000} {
		log, err := Files(h).Open(t.Context(), Member{Namespace: "ns", Model: "m", Replica: "a", Name: "0"}, Options{Tail: n})
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(log)
		if err := errors.Join(err, log.Close()); err != nil || string(got) != strings.Join(lines[max(len(lines)-n, 0):], "") {
			t.Errorf("the last %d lines start with %.20q, %v", n, got, err)
		}
	}
}

func TestFollowingLosesNoLineToARotation(t *testing.T) {
	h := home.Home(t.TempDir())
	path := h.Log("ns", "m", "a", "0")
	write(t, path, "skipped\nfirst\n")
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	var got []string
	err := reader(h, Options{Follow: true, Tail: 1}, replica("a", v1alpha1.RoleServe, "0")).Read(ctx, func(line Line) error {
		got = append(got, line.Text)
		switch line.Text {
		case "first":
			return errors.Join(os.WriteFile(path, []byte("skipped\nfirst\nlate\n"), 0o600), os.Rename(path, path+".1"), os.WriteFile(path, []byte("new\n"), 0o600))
		case "new":
			cancel()
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) || strings.Join(got, " ") != "first late new" {
		t.Errorf("got %q, %v", got, err)
	}
}

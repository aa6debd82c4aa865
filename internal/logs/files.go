package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/home"
)

// poll is how often a followed file is checked for more.
const poll = 100 * time.Millisecond

// Files is the Source of recua up.
type Files home.Home

// Open implements Source.
func (f Files) Open(ctx context.Context, member Member, options Options) (io.ReadCloser, error) {
	for _, part := range []string{member.Namespace, member.Model, member.Replica, member.Name} {
		if !filepath.IsLocal(part) {
			return nil, fmt.Errorf("log of %q: %w", part, fs.ErrNotExist)
		}
	}
	locate := home.Home(f).Log
	if options.Previous {
		locate = home.Home(f).PreviousLog
	}
	file, err := os.Open(locate(member.Namespace, member.Model, member.Replica, member.Name))
	if err != nil {
		return nil, err
	}
	if options.Tail >= 0 {
		if err := seekTail(file, options.Tail); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	if options.Follow {
		return &followedFile{ctx: ctx, file: file}, nil
	}
	return file, nil
}

// lastReplica returns a stand-in for the Replica whose leader wrote last, if any did.
func (f Files) lastReplica(model client.ObjectKey) (last []v1alpha1.Replica) {
	if !filepath.IsLocal(model.Namespace) || !filepath.IsLocal(model.Name) {
		return nil
	}
	entries, _ := os.ReadDir(home.Home(f).Logs(model.Namespace, model.Name))
	var newest time.Time
	for _, entry := range entries {
		if info, err := os.Stat(home.Home(f).Log(model.Namespace, model.Name, entry.Name(), "0")); err == nil && info.ModTime().After(newest) {
			newest, last = info.ModTime(), []v1alpha1.Replica{{ObjectMeta: metav1.ObjectMeta{Namespace: model.Namespace, Name: entry.Name()}}}
		}
	}
	return last
}

// seekTail moves to the start of the last lines, reading backwards so that the size of the file does not matter.
func seekTail(file *os.File, lines int) error {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || lines == 0 {
		return err
	}
	block := make([]byte, 32<<10)
	// A line end in the last byte starts no line.
	for end := size - 1; end > 0; {
		start := max(end-int64(len(block)), 0)
		if _, err := file.ReadAt(block[:end-start], start); err != nil {
			return err
		}
		for ; end > start; end-- {
			if block[end-start-1] != '\n' {
				continue
			}
			if lines--; lines == 0 {
				_, err := file.Seek(end, io.SeekStart)
				return err
			}
		}
	}
	_, err = file.Seek(0, io.SeekStart)
	return err
}

// followedFile waits for more at the end of a file, and goes on to the one that takes its name at a rotation or restart.
type followedFile struct {
	ctx        context.Context
	file, next *os.File
}

func (f *followedFile) Read(p []byte) (int, error) {
	for {
		n, err := f.file.Read(p)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		if f.next != nil {
			// The old file was read to its end once more after its successor was seen, so no line is lost.
			_ = f.file.Close()
			f.file, f.next = f.next, nil
		} else if f.next = successor(f.file); f.next == nil && !pause(f.ctx, poll) {
			return 0, io.EOF
		}
	}
}

func successor(file *os.File) *os.File {
	open, openErr := file.Stat()
	named, namedErr := os.Stat(file.Name())
	if openErr != nil || namedErr != nil || os.SameFile(open, named) {
		return nil
	}
	next, _ := os.Open(file.Name())
	return next
}

func (f *followedFile) Close() error {
	if f.next != nil {
		_ = f.next.Close()
	}
	return f.file.Close()
}

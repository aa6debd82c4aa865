package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"

	"recua.dev/recua/internal/access/quota"
	"recua.dev/recua/internal/access/usage"
)

// CountsFile is the file, in Options.Dir, of quota counters and usage records.
const CountsFile = "counts.db"

// The buckets are part of the stored format. Keys and values are JSON, and a usage key starts with its day.
var (
	quotaBucket = []byte("quota")
	usageBucket = []byte("usage")
)

// disk keeps counters and usage through a restart of recua up. It is a usage.Archive.
type disk struct{ db *bbolt.DB }

// openDisk also returns the quota windows that are still open.
func openDisk(dir string, now time.Time) (*disk, []quota.Reading, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, err
	}
	db, err := bbolt.Open(filepath.Join(dir, CountsFile), 0o600, &bbolt.Options{Timeout: 5 * time.Second})
	if err != nil {
		return nil, nil, fmt.Errorf("opening the usage records in %s: %w", dir, err)
	}
	var open []quota.Reading
	err = db.Update(func(tx *bbolt.Tx) (err error) {
		if _, err = tx.CreateBucketIfNotExists(usageBucket); err == nil {
			open, err = openWindows(tx, now)
		}
		return err
	})
	if err != nil {
		_ = db.Close()
		return nil, nil, fmt.Errorf("reading the usage records in %s: %w", dir, err)
	}
	return &disk{db}, open, nil
}

// openWindows returns the quota windows that are still open, and deletes the others.
func openWindows(tx *bbolt.Tx, now time.Time) (open []quota.Reading, _ error) {
	bucket, err := tx.CreateBucketIfNotExists(quotaBucket)
	if err != nil {
		return nil, err
	}
	var ended [][]byte
	err = bucket.ForEach(func(k, v []byte) error {
		counter, state, err := decode[quota.Counter, quota.State](k, v)
		if state.Ends > now.UnixMilli() {
			open = append(open, quota.Reading{Counter: counter, State: state})
		} else {
			ended = append(ended, k)
		}
		return err
	})
	for _, k := range ended {
		err = errors.Join(err, bucket.Delete(k))
	}
	return open, err
}

func decode[K, V any](k, v []byte) (key K, value V, err error) {
	if err = json.Unmarshal(k, &key); err == nil {
		err = json.Unmarshal(v, &value)
	}
	return key, value, err
}

// update replaces a key's value, which is the zero value when there is none.
func update[K, V any](bucket *bbolt.Bucket, key K, change func(V) V) error {
	k, err := json.Marshal(key)
	if err != nil {
		return err
	}
	var value V
	if old := bucket.Get(k); old != nil {
		if err := json.Unmarshal(old, &value); err != nil {
			return err
		}
	}
	v, err := json.Marshal(change(value))
	if err != nil {
		return err
	}
	return bucket.Put(k, v)
}

func (d *disk) saveQuotas(states map[quota.Counter]quota.State) error {
	if len(states) == 0 {
		return nil
	}
	return d.db.Update(func(tx *bbolt.Tx) error {
		for counter, state := range states {
			if err := update(tx.Bucket(quotaBucket), counter, func(quota.State) quota.State { return state }); err != nil {
				return err
			}
		}
		return nil
	})
}

// Add needs no batch id: a transaction that fails has changed nothing.
func (d *disk) Add(_ context.Context, _ string, records []usage.Record) error {
	return d.db.Update(func(tx *bbolt.Tx) error {
		for _, r := range records {
			if err := update(tx.Bucket(usageBucket), r.Subject, r.Plus); err != nil {
				return err
			}
		}
		return nil
	})
}

func (d *disk) Read(_ context.Context, q usage.Query) (records []usage.Record, err error) {
	err = d.db.View(func(tx *bbolt.Tx) error {
		cursor := tx.Bucket(usageBucket).Cursor()
		for k, v := cursor.Seek([]byte(`{"day":"` + q.From)); k != nil; k, v = cursor.Next() {
			subject, totals, err := decode[usage.Subject, usage.Totals](k, v)
			if err != nil || subject.Day > q.To {
				return err
			}
			if q.Matches(subject) {
				records = append(records, usage.Record{Subject: subject, Totals: totals})
			}
		}
		return nil
	})
	return records, err
}

func (d *disk) copyTo(w io.Writer) error {
	return d.db.View(func(tx *bbolt.Tx) error {
		_, err := tx.WriteTo(w)
		return err
	})
}

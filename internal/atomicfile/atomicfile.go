// Package atomicfile replaces files so that a crash or a full disk leaves the old content or the new, never a part.
package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file with data, readable by its owner alone.
func Write(path string, data []byte) error {
	return Fill(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Fill replaces the file with what fill writes, readable by its owner alone.
func Fill(path string, fill func(io.Writer) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		// The temporary name would mean nothing to the user.
		failure.Path = path
	}
	if err != nil {
		return err
	}
	if err = fill(temp); err == nil {
		err = temp.Sync()
	}
	if err = errors.Join(err, temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

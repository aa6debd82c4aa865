// Command image packs a static Linux build of recua as a container image.
package main

import (
	"cmp"
	"compress/gzip"
	"flag"
	"log"
	"runtime"

	"recua.dev/recua/internal/image"
	"recua.dev/recua/internal/version"
)

func main() {
	binary := flag.String("binary", "bin/recua", "the static Linux binary")
	arch := flag.String("arch", runtime.GOARCH, "its architecture")
	release := flag.String("version", version.Dev, "its version")
	tag := flag.String("tag", "", "the image's name (default the one that this version installs)")
	out := flag.String("o", "dist/image.tar", "the archive to write")
	flag.Parse()
	log.SetFlags(0)
	name := cmp.Or(*tag, version.Image(*release))

	spec, err := image.Recua(*binary, *arch)
	if err != nil {
		log.Fatal(err)
	}
	spec.Tags, spec.Compression = []string{name}, gzip.BestSpeed
	if err := spec.Write(*out); err != nil {
		log.Fatal(err)
	}
	log.Printf("wrote %s, tagged %s", *out, name)
}

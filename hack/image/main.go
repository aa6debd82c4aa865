// Command image packs a static Linux build of recua as a container image.
package main

import (
	"compress/gzip"
	"flag"
	"log"
	"runtime"

	"recua.dev/recua/internal/image"
)

func main() {
	binary := flag.String("binary", "bin/recua", "the static Linux binary")
	arch := flag.String("arch", runtime.GOARCH, "its architecture")
	tag := flag.String("tag", image.DevTag, "the image's name")
	out := flag.String("o", "dist/image.tar", "the archive to write")
	flag.Parse()
	log.SetFlags(0)

	spec, err := image.Recua(*binary, *arch)
	if err != nil {
		log.Fatal(err)
	}
	spec.Tags, spec.Compression = []string{*tag}, gzip.BestSpeed
	if err := spec.Write(*out); err != nil {
		log.Fatal(err)
	}
	log.Printf("wrote %s, tagged %s", *out, *tag)
}

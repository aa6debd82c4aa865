// Clidoc writes docs/cli.md.
package main

import (
	"log"
	"os"

	"recua.dev/recua/internal/cli"
)

func main() {
	if err := os.WriteFile("docs/cli.md", []byte(cli.Reference()), 0o644); err != nil {
		log.Fatal(err)
	}
}

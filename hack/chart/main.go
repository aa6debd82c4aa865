// Command chart packages the Helm chart of a release, and prints the file's path.
package main

import (
	"fmt"
	"log"
	"os"

	"recua.dev/recua/internal/install"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: chart VERSION FOLDER")
	}
	file, err := install.Package(os.Args[1], os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(file)
}

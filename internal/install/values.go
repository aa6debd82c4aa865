package install

import (
	"fmt"
	"os"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"
)

// Values are values of the chart, in Helm's form.
type Values = map[string]any

// Given are values as Helm's -f, --set and --set-string take them: files, and assignments such as gateway.replicas=3.
type Given struct{ Files, Sets, Strings []string }

// Read merges the values, of which the later win.
func (g Given) Read() (Values, error) {
	values := Values{}
	for _, name := range g.Files {
		file, err := os.Open(name)
		if err != nil {
			return nil, fmt.Errorf("reading values: %w", err)
		}
		more, err := loader.LoadValues(file)
		_ = file.Close()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		values = loader.MergeMaps(values, more)
	}
	if err := assign(values, g.Sets, strvals.ParseInto); err != nil {
		return nil, err
	}
	return values, assign(values, g.Strings, strvals.ParseIntoString)
}

func assign(values Values, assignments []string, parse func(string, Values) error) error {
	for _, assignment := range assignments {
		if err := parse(assignment, values); err != nil {
			return fmt.Errorf("setting %s: %w; write NAME=VALUE, or NAME={A,B} for a list", assignment, err)
		}
	}
	return nil
}

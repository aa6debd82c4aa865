package install

import (
	"bytes"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"recua.dev/recua/charts"
	"recua.dev/recua/internal/version"
)

// Package writes the chart of a version of Recua into dir, as helm package would, and returns the file's path.
func Package(name, dir string) (string, error) {
	recua, err := loadChart(name)
	if err != nil {
		return "", err
	}
	return chartutil.Save(recua, dir)
}

// loadChart returns the embedded chart, carrying a version of Recua and pointing at that version's image.
func loadChart(name string) (*chart.Chart, error) {
	var files []*archive.BufferedFile
	err := fs.WalkDir(charts.FS, release, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := charts.FS.ReadFile(path)
		file := &archive.BufferedFile{Name: strings.TrimPrefix(path, release+"/"), Data: data}
		if file.Name == chartutil.ValuesfileName {
			// An edit of the text keeps the comments, which helm show values prints.
			file.Data = bytes.ReplaceAll(data, []byte(version.Image(version.Dev)), []byte(version.Image(name)))
		}
		files = append(files, file)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the chart: %w", err)
	}
	recua, err := loader.LoadFiles(files)
	if err != nil {
		return nil, fmt.Errorf("loading the chart: %w", err)
	}
	recua.Metadata.Version, recua.Metadata.AppVersion = chartVersion(name), name
	return recua, nil
}

// chartVersion makes a semantic version, which Helm demands, of a tag or of a commit's hash.
func chartVersion(name string) string {
	if parsed, err := semver.StrictNewVersion(strings.TrimPrefix(name, "v")); err == nil {
		return parsed.String()
	}
	words := strings.FieldsFunc(name, func(r rune) bool { return r == '.' || r == '+' })
	return "0.0.0+" + strings.Join(words, ".")
}

// untagged matches the chart versions of builds that are no release, whose order is not known.
var untagged = regexp.MustCompile(`^0\.0\.0\+|-\d+-g[0-9a-f]+|-dirty$`)

// isDowngrade compares two versions of the chart.
func isDowngrade(installed, own string) bool {
	from, errFrom := semver.NewVersion(installed)
	to, errTo := semver.NewVersion(own)
	return errFrom == nil && errTo == nil && !untagged.MatchString(own) && to.LessThan(from)
}

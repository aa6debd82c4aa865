package install

import (
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
)

func TestThePackagedChartCarriesItsRelease(t *testing.T) {
	for _, c := range []struct{ release, chart, tag string }{
		{"v1.2.3", "1.2.3", "v1.2.3"},
		{"1.2.3-rc.1+fips", "1.2.3-rc.1+fips", "1.2.3-rc.1_fips"},
		{"v1.2.3-4-g91cdff9-dirty", "1.2.3-4-g91cdff9-dirty", "v1.2.3-4-g91cdff9-dirty"},
		{"91cdff9", "0.0.0+91cdff9", "91cdff9"},
		{"0123456", "0.0.0+0123456", "0123456"},
		{"v1.2+a", "0.0.0+v1.2.a", "v1.2_a"},
	} {
		file, err := Package(c.release, t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		recua, err := loader.Load(file)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := semver.StrictNewVersion(recua.Metadata.Version); err != nil || recua.Metadata.Version != c.chart {
			t.Errorf("%s: the version is %s (%v), want %s", c.release, recua.Metadata.Version, err, c.chart)
		}
		if recua.AppVersion() != c.release || recua.Values["image"] != "localhost/recua:"+c.tag {
			t.Errorf("%s: the appVersion is %s and the image %s", c.release, recua.AppVersion(), recua.Values["image"])
		}
		if len(recua.CRDObjects()) == 0 || len(recua.Templates) == 0 || len(recua.Schema) == 0 {
			t.Errorf("%s: the CRDs, the templates or the schema are missing", c.release)
		}
	}
}

func TestOnlyAnOlderReleaseIsADowngrade(t *testing.T) {
	for _, c := range []struct {
		installed, own string
		want           bool
	}{
		{"1.10.0", "1.9.0", true},
		{"1.0.0", "1.0.0-rc.1", true},
		{"1.9.0", "1.10.0", false},
		{"1.0.0", "1.0.0", false},
		{"1.0.0", "0.0.0+dev", false},
		{"0.0.0+dev", "1.0.0", false},
		{"1.0.0", "1.0.0-4-g91cdff9-dirty", false},
	} {
		if got := isDowngrade(c.installed, c.own); got != c.want {
			t.Errorf("from %s to %s: got %v", c.installed, c.own, got)
		}
	}
}

func TestAnUpgradeRefusesToGoBackAndWarnsOfAnImageThatStays(t *testing.T) {
	chartOf := func(name string) *chart.Chart {
		recua, err := loadChart(name)
		if err != nil {
			t.Fatal(err)
		}
		return recua
	}
	installed := &releasev1.Release{Chart: chartOf("v1.1.0"), Config: Values{"image": "mine:1.1"}}
	for _, c := range []struct {
		to      string
		values  Values
		options Options
		want    string
	}{
		{to: "v1.1.0"},
		{to: "v1.2.0", values: Values{"image": "mine:1.2"}},
		{to: "v1.2.0", want: "the image stays mine:1.1"},
		{to: "v1.0.0", want: "add --allow-downgrade"},
		{to: "v1.0.0", options: Options{Downgrade: true, Reset: true}},
	} {
		said := ""
		cluster := Cluster{Progress: func(line string) { said = line }}
		if err := cluster.checkUpgrade(installed, chartOf(c.to), c.values, c.options); err != nil {
			said = err.Error()
		}
		if !strings.Contains(said, c.want) || c.want == "" && said != "" {
			t.Errorf("%+v: got %q", c, said)
		}
	}
}

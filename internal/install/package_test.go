package install

import (
	"testing"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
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

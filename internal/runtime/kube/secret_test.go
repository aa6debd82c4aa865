package kube

import (
	"bytes"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/internal/trust"
)

func TestACertificateIsKeptUntilAThirdOfItsLifeHasPassed(t *testing.T) {
	start := time.Now()
	pair, err := trust.NewAuthorityPair(start)
	if err != nil {
		t.Fatal(err)
	}
	o := Options{Root: trust.Root("root")}
	if o.Authority, err = trust.LoadAuthority(pair); err != nil {
		t.Fatal(err)
	}
	var data map[string][]byte
	renewed := func(days time.Duration) bool {
		before := data[corev1.TLSCertKey]
		if data, err = o.secretData("team", "qwen", data, start.Add(days*24*time.Hour)); err != nil {
			t.Fatal(err)
		}
		return !bytes.Equal(before, data[corev1.TLSCertKey])
	}
	same(t, "with TLS off", renewed(0), false)
	o.EngineTLS.Enabled = true
	same(t, "over time", []bool{renewed(0), renewed(29), renewed(31), renewed(32)}, []bool{true, false, true, false})
	o.EngineTLS.Enabled = false
	same(t, "for pods that still use it", renewed(62), true)
}

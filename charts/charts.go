// Package charts embeds the Helm chart, whose CRDs recua up also serves.
package charts

import "embed"

// FS holds the chart in its folder recua.
//
//go:embed all:recua
var FS embed.FS

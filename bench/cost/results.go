package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const chunkRow = "CPU a streamed chunk (µs)"

func cpuRow(size string) string { return "CPU a request, " + size + " (µs)" }

func streamsRow(streams int) string {
	return fmt.Sprintf("Memory above idle, %d streams (MB)", streams)
}

type cell struct{ row, proxy string }

// results holds each round's figure.
type results struct {
	proxies, rows []string
	figures       map[cell][]float64
}

func newResults(proxies []string) *results {
	return &results{proxies: proxies, figures: map[cell][]float64{}}
}

func (r *results) add(row, proxy string, figure float64) {
	if !slices.Contains(r.rows, row) {
		r.rows = append(r.rows, row)
	}
	r.figures[cell{row, proxy}] = append(r.figures[cell{row, proxy}], figure)
}

func (r *results) median(row, proxy string) (float64, bool) {
	figures := r.figures[cell{row, proxy}]
	if len(figures) == 0 {
		return 0, false
	}
	return percentile(figures, 50), true
}

func (r *results) print(w io.Writer) {
	fmt.Fprintf(w, "| | %s |\n|---|%s\n", strings.Join(r.proxies, " | "), strings.Repeat("--:|", len(r.proxies)))
	for _, row := range slices.SortedStableFunc(slices.Values(r.rows), func(a, b string) int { return strings.Compare(a[:3], b[:3]) }) {
		fmt.Fprintf(w, "| %s |", row)
		for _, proxy := range r.proxies {
			if figure, ok := r.median(row, proxy); ok {
				fmt.Fprintf(w, " %.1f |", figure)
			} else {
				fmt.Fprint(w, " failed |")
			}
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintln(w)
}

// target bounds Recua's figure in a row: as a multiple of a rival's, or else by itself.
type target struct {
	row, rival string
	limit      float64
}

// check prints how Recua stands against each target that was measured, and fails when it misses one.
func (r *results) check(w io.Writer, streams int) (err error) {
	targets := []target{{cpuRow("8 KB"), "nginx", 2}, {chunkRow, "nginx", 1.3}, {streamsRow(streams), "", 300}}
	for _, rival := range r.proxies {
		for _, size := range promptSizes {
			if rival != "recua" && rival != "nginx" {
				targets = append(targets, target{cpuRow((&workload{size: size}).label()), rival, 1})
			}
		}
	}
	for _, t := range targets {
		figure, measured := r.median(t.row, "recua")
		unit := ""
		if t.rival != "" {
			other, ok := r.median(t.row, t.rival)
			figure, measured, unit = figure/other, measured && ok, " times "+t.rival+"'s"
		}
		if !measured {
			continue
		}
		verdict := "met"
		if figure > t.limit {
			verdict, err = "MISSED", errors.New("a target was missed")
		}
		fmt.Fprintf(w, "%s: %s is %.2f%s, and may be %g\n", verdict, t.row, figure, unit, t.limit)
	}
	return err
}

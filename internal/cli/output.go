package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"recua.dev/recua/internal/kubeclient"
)

// format is the -o flag. Empty means a table.
type format string

// addFlag adds -o to a command that prints objects.
func (f *format) addFlag(cmd *cobra.Command) { f.addReportFlag(cmd, "name") }

// addReportFlag adds -o with the formats that every result has, and more.
func (f *format) addReportFlag(cmd *cobra.Command, more ...format) {
	all := append([]format{"table", "wide", "json", "yaml"}, more...)
	choice[format]{f, "format", all}.add(cmd, "output", "o", "print as "+strings.Join(texts(all[:len(all)-1]), ", ")+" or "+string(all[len(all)-1]))
}

func (f format) wide() bool { return f == "wide" }

// structured is true when the result goes to print and not into a table.
func (f format) structured() bool { return f == "json" || f == "yaml" || f == "name" }

// print writes any value as JSON or YAML. Objects and lists get their kinds and lose their managed fields, as in kubectl.
func (f format) print(out io.Writer, value any) error {
	if object, ok := value.(runtime.Object); ok {
		object = object.DeepCopyObject()
		names, err := prepare(object)
		if err != nil {
			return err
		}
		if f == "name" {
			_, err := io.WriteString(out, strings.Join(append(names, ""), "\n"))
			return err
		}
		value = object
	}
	if f == "yaml" {
		text, err := yaml.Marshal(value)
		if err == nil {
			_, err = out.Write(text)
		}
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// prepare makes an object or a list fit to print, and returns the names in it.
func prepare(root runtime.Object) (names []string, err error) {
	scheme := kubeclient.Scheme()
	one := func(object runtime.Object) error {
		kind, err := apiutil.GVKForObject(object, scheme)
		object.GetObjectKind().SetGroupVersionKind(kind)
		if named, ok := object.(metav1.Object); ok {
			named.SetManagedFields(nil)
			names = append(names, named.GetName())
		}
		return err
	}
	if err = one(root); err == nil && meta.IsListType(root) {
		err = meta.EachListItem(root, one)
	}
	return names, err
}

// table lines up rows under their headings. Nothing is written before flush.
type table struct {
	out    *tabwriter.Writer
	indent string
}

func newTable(out io.Writer, headings ...string) *table {
	return newIndentedTable(out, "", headings...)
}

func newIndentedTable(out io.Writer, indent string, headings ...string) *table {
	t := &table{out: tabwriter.NewWriter(out, 0, 8, 3, ' ', 0), indent: indent}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

// row adds one line. An empty cell shows as "-", so that columns can be cut by white space.
func (t *table) row(cells ...string) {
	clean := make([]string, len(cells))
	for i, cell := range cells {
		clean[i] = cmp.Or(oneLine(cell), "-")
	}
	_, _ = fmt.Fprintln(t.out, t.indent+strings.Join(clean, "\t"))
}

func (t *table) flush() error { return t.out.Flush() }

// when returns cells if a column is shown, for use with slices.Concat.
func when(shown bool, cells ...string) []string {
	if shown {
		return cells
	}
	return nil
}

// age is the time since t in kubectl's short form.
func age(t metav1.Time) string {
	if t.IsZero() {
		return ""
	}
	return duration.HumanDuration(max(time.Since(t.Time), 0))
}

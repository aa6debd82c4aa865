package manifest

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"recua.dev/recua/api/v1alpha1"
)

type readScalar func(*yaml.Node) (any, error)

// special are the types that are a scalar in JSON and have a syntax of their own.
var special = map[reflect.Type]struct {
	read readScalar
	want string
}{
	reflect.TypeFor[resource.Quantity]():  {readQuantity, "a quantity such as 2, 500m or 16Gi"},
	reflect.TypeFor[v1alpha1.Duration]():  {readDuration, "a duration such as 90s"},
	reflect.TypeFor[intstr.IntOrString](): {readIntOrString, "a number or text"},
	reflect.TypeFor[metav1.Time]():        {readTime, "a time such as 2027-03-01T00:00:00Z"},
}

// scalarReader returns how to read a value of the target type and what to call one, or nil if that is no scalar.
func scalarReader(target reflect.Type) (readScalar, string) {
	if s, ok := special[target]; ok {
		return s.read, s.want
	}
	switch zero := reflect.Zero(target); {
	case target.Kind() == reflect.String:
		return func(node *yaml.Node) (any, error) { return node.Value, nil }, "text; put it in quotes if it is meant as text"
	case target.Kind() == reflect.Bool:
		return readBool, "true or false"
	case zero.CanInt(), zero.CanUint():
		return func(node *yaml.Node) (any, error) { return readInt(node, target.Bits()) }, "a whole number"
	case zero.CanFloat():
		return readFloat, "a number"
	}
	return nil, ""
}

// untyped gives a scalar the type that YAML sees in it, as far as JSON has one.
func untyped(node *yaml.Node) any {
	var value any
	if node.Decode(&value) != nil {
		return node.Value
	}
	switch value := value.(type) {
	case nil, bool, int64:
		return value
	case int:
		return int64(value)
	case float64:
		if !math.IsInf(value, 0) && !math.IsNaN(value) {
			return value
		}
	}
	return node.Value
}

func readBool(node *yaml.Node) (any, error) {
	switch strings.ToLower(node.Value) {
	case "true", "yes", "y", "on":
		return true, nil
	case "false", "no", "n", "off":
		return false, nil
	}
	return nil, fmt.Errorf("%s is not a boolean; use true or false", describe(node))
}

// readInt reads a leading zero as octal unless quoted, as kubectl does, since file modes are written so.
func readInt(node *yaml.Node, bits int) (any, error) {
	digits := node.Value
	switch value := untyped(node).(type) {
	case int64:
		digits = strconv.FormatInt(value, 10)
	case float64:
		digits = strconv.FormatFloat(value, 'f', -1, 64)
	}
	n, err := strconv.ParseInt(digits, 10, bits)
	if err != nil {
		return nil, fmt.Errorf("%s is not a whole number up to %d; write one in digits", describe(node), uint64(1)<<(bits-1)-1)
	}
	return n, nil
}

func readFloat(node *yaml.Node) (any, error) {
	n, err := strconv.ParseFloat(node.Value, 64)
	if err != nil || math.IsInf(n, 0) || math.IsNaN(n) {
		return nil, fmt.Errorf("%s is not a number; write one such as 0.5", describe(node))
	}
	return n, nil
}

func readIntOrString(node *yaml.Node) (any, error) {
	if n, err := strconv.ParseInt(node.Value, 10, 32); err == nil {
		return n, nil
	}
	return node.Value, nil
}

func readQuantity(node *yaml.Node) (any, error) {
	if _, err := ParseQuantity(node.Value); err != nil {
		return nil, err
	}
	if n, err := strconv.ParseInt(node.Value, 10, 64); err == nil {
		return n, nil
	}
	return node.Value, nil
}

var (
	sizeWithUnit = regexp.MustCompile(`(?i)^([0-9]+(?:\.[0-9]+)?) *([kmgt])i?b?$`)
	// hugeExponent would keep resource.ParseQuantity busy for hours.
	hugeExponent = regexp.MustCompile(`[eE][-+]?[0-9]{3}`)
)

// ParseQuantity reads a Kubernetes quantity that is not negative. Its error suggests the right spelling.
func ParseQuantity(text string) (resource.Quantity, error) {
	if len(text) <= 64 && !hugeExponent.MatchString(text) && strings.ContainsAny(text, "0123456789") {
		if quantity, err := resource.ParseQuantity(text); err == nil && quantity.Sign() >= 0 {
			return quantity, nil
		}
	}
	if match := sizeWithUnit.FindStringSubmatch(text); match != nil {
		return resource.Quantity{}, fmt.Errorf("%.80q is not a quantity; did you mean %s%si?", text, match[1], strings.ToUpper(match[2]))
	}
	return resource.Quantity{}, fmt.Errorf("%.80q is not a quantity; write one such as 2, 500m or 16Gi", text)
}

func readDuration(node *yaml.Node) (any, error) {
	if node.Value == "0" {
		return "0s", nil
	}
	if d, err := time.ParseDuration(node.Value); err != nil || d < 0 {
		return nil, fmt.Errorf("%s is not a duration; use the units ms, s, m and h, as in 90s or 1h30m", describe(node))
	}
	return node.Value, nil
}

func readTime(node *yaml.Node) (any, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05Z0700", time.DateOnly} {
		if t, err := time.Parse(layout, node.Value); err == nil {
			return t.UTC().Format(time.RFC3339), nil
		}
	}
	return nil, fmt.Errorf("%s is not a time; write one such as 2027-03-01T00:00:00Z", describe(node))
}

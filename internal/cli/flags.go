package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/manifest"
)

// optional is a flag whose value stays nil unless it is given.
type optional[T any] struct {
	value **T
	kind  string
	parse func(string) (T, error)
}

func (o optional[T]) Set(text string) error {
	value, err := o.parse(text)
	*o.value = &value
	return err
}

func (optional[T]) String() string { return "" }

func (o optional[T]) Type() string { return o.kind }

func countFlag(cmd *cobra.Command, value **int32, name, usage string) {
	cmd.Flags().Var(optional[int32]{value, "int", func(text string) (int32, error) {
		n, err := parseWhole(text)
		if err != nil || n < 0 {
			return 0, errors.New("use a whole number, 0 or more")
		}
		return n, nil
	}}, name, usage)
}

func parseWhole(text string) (int32, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, errors.New("use a whole number")
	}
	return int32(n), nil
}

// durationValue is a length of time that is not negative, and may be given in days.
type durationValue time.Duration

func (d *durationValue) Set(text string) error {
	value, err := time.ParseDuration(text)
	if err != nil || value != 0 {
		value, err = access.ParseLifetime(text)
	}
	if err != nil {
		return errors.New("write a length of time such as 90s, 1h30m or 7d")
	}
	*d = durationValue(value)
	return nil
}

func (d *durationValue) String() string {
	if *d == 0 {
		return ""
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(time.Duration(*d).String())
}

func (*durationValue) Type() string { return "duration" }

func durationFlag(cmd *cobra.Command, value *time.Duration, name string, initial time.Duration, usage string) {
	*value = initial
	cmd.Flags().Var((*durationValue)(value), name, usage)
}

func quantityFlag(cmd *cobra.Command, value **resource.Quantity, name, usage string) {
	cmd.Flags().Var(optional[resource.Quantity]{value, "quantity", manifest.ParseQuantity}, name, usage)
}

// sizeFlag refuses a number of bytes so small that its unit must have been forgotten.
func sizeFlag(cmd *cobra.Command, value **resource.Quantity, name, usage string) {
	cmd.Flags().Var(optional[resource.Quantity]{value, "size", func(text string) (resource.Quantity, error) {
		size, err := manifest.ParseQuantity(text)
		if err == nil && !size.IsZero() && size.CmpInt64(1e6) < 0 {
			err = errors.New("that is less than a megabyte; write the unit, as in 512Mi or 16Gi")
		}
		return size, err
	}}, name, usage)
}

// oneOf returns the choice that text spells, in any case.
func oneOf[T ~string](text string, choices ...T) (T, error) {
	for _, choice := range choices {
		if strings.EqualFold(text, string(choice)) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("use one of %s", strings.Join(texts(choices), ", "))
}

func texts[T ~string](values []T) []string {
	all := make([]string, len(values))
	for i, value := range values {
		all[i] = string(value)
	}
	return all
}

// choice is a flag that takes one of a few words, and offers them to the shell.
type choice[T ~string] struct {
	value   *T
	kind    string
	choices []T
}

func (c choice[T]) Set(text string) (err error) {
	*c.value, err = oneOf(text, c.choices...)
	return err
}

func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) Type() string { return c.kind }

func (c choice[T]) add(cmd *cobra.Command, name, shorthand, usage string) {
	cmd.Flags().VarP(c, name, shorthand, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(texts(c.choices), cobra.ShellCompDirectiveNoFileComp))
}

func choiceFlag[T ~string](cmd *cobra.Command, value *T, name, usage string, choices ...T) {
	choice[T]{value, "string", choices}.add(cmd, name, "", usage)
}

func roleFlag(cmd *cobra.Command, role *v1alpha1.Role, usage string) {
	choiceFlag(cmd, role, "role", usage, v1alpha1.RoleServe, v1alpha1.RolePrefill, v1alpha1.RoleDecode)
}

// dryRunValue is a boolean that also takes kubectl's words.
type dryRunValue bool

func (d *dryRunValue) Set(text string) error {
	word, err := oneOf(text, "true", "client", "server", "false", "none")
	*d = word != "false" && word != "none"
	return err
}

func (d *dryRunValue) String() string { return strconv.FormatBool(bool(*d)) }

func (*dryRunValue) Type() string { return "bool" }

func (*dryRunValue) IsBoolFlag() bool { return true }

func dryRunFlag(cmd *cobra.Command, dryRun *bool) {
	dryRunFlagFor(cmd, dryRun, "check the change and show it, without making it")
}

func dryRunFlagFor(cmd *cobra.Command, dryRun *bool, usage string) {
	cmd.Flags().VarPF((*dryRunValue)(dryRun), "dry-run", "", usage).NoOptDefVal = "true"
}

func dryRunNote(dryRun bool) string { return strings.Join(when(dryRun, " (dry run)"), "") }

// resourceFlags are the resources of each node.
type resourceFlags struct {
	cpu, memory *resource.Quantity
	gpus        *int32
	gpuResource string
}

func (f *resourceFlags) addFlags(cmd *cobra.Command) {
	quantityFlag(cmd, &f.cpu, "cpu", "processor cores of each node, such as 4 or 500m")
	sizeFlag(cmd, &f.memory, "memory", "memory of each node, such as 32Gi")
	countFlag(cmd, &f.gpus, "gpus", "GPUs of each node")
	cmd.Flags().StringVar(&f.gpuResource, "gpu-resource", "nvidia.com/gpu", "the resource that --gpus counts")
}

// requirements sets each given amount as both request and limit, so that neither can contradict an older other.
func (f resourceFlags) requirements() corev1.ResourceRequirements {
	amounts := corev1.ResourceList{}
	if f.cpu != nil {
		amounts[corev1.ResourceCPU] = *f.cpu
	}
	if f.memory != nil {
		amounts[corev1.ResourceMemory] = *f.memory
	}
	if f.gpus != nil {
		amounts[corev1.ResourceName(f.gpuResource)] = *resource.NewQuantity(int64(*f.gpus), resource.DecimalSI)
	}
	if len(amounts) == 0 {
		return corev1.ResourceRequirements{}
	}
	return corev1.ResourceRequirements{Requests: amounts, Limits: amounts}
}

func parseEnv(assignments []string) ([]corev1.EnvVar, error) {
	var env []corev1.EnvVar
	for _, assignment := range assignments {
		name, value, found := strings.Cut(assignment, "=")
		if !found || name == "" {
			return nil, usagef("--env %q: write NAME=VALUE", assignment)
		}
		env = append(env, corev1.EnvVar{Name: name, Value: value})
	}
	return env, nil
}

// splitAtDash divides arguments at "--". The second part is nil only when there is no "--".
func splitAtDash(cmd *cobra.Command, args []string) (own, engine []string) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], append([]string{}, args[dash:]...)
	}
	return args, nil
}

// beforeDash checks the arguments that come before "--".
func beforeDash(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		own, _ := splitAtDash(cmd, args)
		return check(cmd, own)
	}
}

package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"recua.dev/recua/api/v1alpha1"
)

func newRestart(a *app) *cobra.Command {
	var v verb
	var replica string
	cmd := v.command(a, v1alpha1.OperationRestart, &cobra.Command{
		Use:     "restart NAME",
		Short:   "Replace every replica in turn, dropping no request",
		Example: "  recua restart qwen\n  recua restart qwen --replica qwen-x7k2p",
	})
	cmd.Flags().StringVar(&replica, "replica", "", "replace only this replica")
	v.complete = func(*target, *v1alpha1.Model) error {
		if replica != "" {
			v.spec.Type, v.spec.ReplaceReplica = v1alpha1.OperationReplaceReplica, &v1alpha1.ReplaceReplica{Name: replica}
		}
		return nil
	}
	return cmd
}

func newStop(a *app) *cobra.Command {
	return new(verb).command(a, v1alpha1.OperationStop, &cobra.Command{
		Use:     "stop NAME",
		Short:   "Drain a Model and free its compute, keeping its spec, claims and keys",
		Example: "  recua stop qwen",
	})
}

func newStart(a *app) *cobra.Command {
	return new(verb).command(a, v1alpha1.OperationStart, &cobra.Command{
		Use:     "start NAME",
		Short:   "Start a stopped Model",
		Example: "  recua start qwen",
	})
}

func newScale(a *app) *cobra.Command {
	scale := &v1alpha1.Scale{}
	var v verb
	cmd := v.command(a, v1alpha1.OperationScale, &cobra.Command{
		Use:     "scale NAME",
		Short:   "Change the number of replicas, the autoscaler's bounds, or the nodes of each replica",
		Example: "  recua scale qwen --replicas 3\n  recua scale qwen --min 0 --max 8\n  recua scale qwen --nodes 2",
	})
	countFlag(cmd, &scale.Replicas, "replicas", "copies of the model")
	countFlag(cmd, &scale.Min, "min", "autoscale down to this many replicas; 0 lets the Model go idle")
	countFlag(cmd, &scale.Max, "max", "autoscale up to this many replicas")
	countFlag(cmd, &scale.Nodes, "nodes", "nodes that make up each replica")
	cmd.Flags().Var(optional[int32]{&scale.AddNodes, "int", parseWhole}, "add-nodes", "change each replica's nodes by this many; negative removes")
	cmd.MarkFlagsOneRequired("replicas", "min", "max", "nodes", "add-nodes")
	v.addRoleFlag(cmd)
	v.spec.Scale = scale
	v.complete = func(t *target, model *v1alpha1.Model) error {
		if scale.Replicas == nil || model.Spec.Autoscaling == nil || v.spec.Role == v1alpha1.RolePrefill {
			return nil
		}
		return fmt.Errorf("model %q is autoscaled from %s, so demand sets the number; change the bounds with --min and --max, as in %s",
			model.Name, bounds(model.Spec.Autoscaling),
			a.hint(t.Namespace, "scale", model.Name, "--min", fmt.Sprint(*scale.Replicas), "--max", fmt.Sprint(max(*scale.Replicas, 1))))
	}
	return cmd
}

func newResize(a *app) *cobra.Command {
	var v verb
	var resources resourceFlags
	cmd := v.command(a, v1alpha1.OperationResize, &cobra.Command{
		Use:     "resize NAME",
		Short:   "Change the CPU, memory or GPUs of each node",
		Long:    "Sets each given amount as both request and limit, and replaces the replicas in turn.",
		Example: "  recua resize qwen --cpu 8 --memory 64Gi",
	})
	resources.addFlags(cmd)
	cmd.MarkFlagsOneRequired("cpu", "memory", "gpus")
	v.addRoleFlag(cmd)
	v.complete = func(*target, *v1alpha1.Model) error {
		v.spec.Resize = new(resources.requirements())
		return nil
	}
	return cmd
}

func newExpandVolume(a *app) *cobra.Command {
	var v verb
	var size *resource.Quantity
	cmd := v.command(a, v1alpha1.OperationExpandVolume, &cobra.Command{
		Use:     "expand-volume NAME --size SIZE",
		Short:   "Grow the claims that hold a Model's weights",
		Example: "  recua expand-volume qwen --size 100Gi --context prod",
	})
	sizeFlag(cmd, &size, "size", "the new size of each claim")
	_ = cmd.MarkFlagRequired("size")
	v.addRoleFlag(cmd)
	v.complete = func(*target, *v1alpha1.Model) error {
		v.spec.ExpandVolume = &v1alpha1.ExpandVolume{Size: *size}
		return nil
	}
	return cmd
}

func newUpgrade(a *app) *cobra.Command {
	upgrade := &v1alpha1.Upgrade{}
	var v verb
	cmd := v.command(a, v1alpha1.OperationUpgrade, &cobra.Command{
		Use:     "upgrade NAME",
		Short:   "Roll out other weights or another engine image",
		Example: "  recua upgrade qwen --source hf://Qwen/Qwen3-8B --canary 10\n  recua promote qwen",
	})
	cmd.Flags().StringVar(&upgrade.Source, "source", "", "the new source of weights")
	cmd.Flags().StringVar(&upgrade.Image, "image", "", "the new engine image, on Kubernetes")
	countFlag(cmd, &upgrade.CanaryPercent, "canary", "hold the new revision at this percentage of requests until recua promote or rollback")
	cmd.MarkFlagsOneRequired("source", "image")
	v.spec.Upgrade = upgrade
	v.complete = func(t *target, _ *v1alpha1.Model) error {
		if upgrade.Source == "" {
			return nil
		}
		from, err := parseSource(upgrade.Source, t.Local)
		upgrade.Source = from.text
		return err
	}
	return cmd
}

func newConfigure(a *app) *cobra.Command {
	change := &v1alpha1.Reconfigure{}
	var v verb
	var env []string
	cmd := v.command(a, v1alpha1.OperationReconfigure, &cobra.Command{
		Use:     "configure NAME [-- ENGINE-ARGUMENT...]",
		Short:   "Change the engine's arguments or environment",
		Long:    "Arguments after -- replace all the engine's arguments, and -- alone removes them. Variables change by name.",
		Example: "  recua configure qwen --env VLLM_LOGGING_LEVEL=DEBUG -- --max-model-len 16384",
		Args:    beforeDash(cobra.ExactArgs(1)),
	})
	cmd.Flags().StringArrayVar(&env, "env", nil, "set a variable, as NAME=VALUE; may be repeated")
	cmd.Flags().StringSliceVar(&change.UnsetEnv, "unset-env", nil, "remove these variables")
	v.addRoleFlag(cmd)
	v.spec.Reconfigure = change
	v.complete = func(*target, *v1alpha1.Model) (err error) {
		if _, args := splitAtDash(cmd, cmd.Flags().Args()); args != nil {
			change.Args = &args
		} else if len(env)+len(change.UnsetEnv) == 0 {
			return usagef("nothing to change; give --env, --unset-env, or the engine's arguments after --")
		}
		change.Env, err = parseEnv(env)
		return err
	}
	return cmd
}

func newRollback(a *app) *cobra.Command {
	var v verb
	var to *int32
	cmd := v.command(a, v1alpha1.OperationRollback, &cobra.Command{
		Use:     "rollback NAME",
		Short:   "Return to an earlier revision, or end a canary",
		Example: "  recua history qwen\n  recua rollback qwen --to 3",
	})
	countFlag(cmd, &to, "to", "the revision's number (default the one before the present)")
	v.complete = func(*target, *v1alpha1.Model) error {
		if to != nil {
			v.spec.Rollback = &v1alpha1.Rollback{To: new(int64(*to))}
		}
		return nil
	}
	return cmd
}

func newPromote(a *app) *cobra.Command {
	return new(verb).command(a, v1alpha1.OperationPromote, &cobra.Command{
		Use:     "promote NAME",
		Short:   "Give a canary all the traffic",
		Example: "  recua promote qwen",
	})
}

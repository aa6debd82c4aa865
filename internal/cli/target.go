package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/version"
)

// targetFlags are the global flags, which say where a command acts.
type targetFlags struct {
	context, kubeconfig, namespace string
	// plugin is true when the program runs as kubectl-recua.
	plugin bool
}

func (f *targetFlags) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&f.context, "context", "", "act on the cluster of this kubeconfig context (default $RECUA_CONTEXT, else this machine)")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "act on a cluster of this kubeconfig file")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the namespace (default the context's, else default)")
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		if f.namespace != "" && len(validation.IsDNS1123Label(f.namespace)) > 0 {
			return usagef("namespace %q is not valid; use lower-case letters, digits and '-'", f.namespace)
		}
		return nil
	}
}

func (f *targetFlags) contextName() string { return cmp.Or(f.context, os.Getenv("RECUA_CONTEXT")) }

// namesCluster is false unless the user asked for a cluster: $KUBECONFIG alone must not aim a command at production.
func (f *targetFlags) namesCluster() bool {
	return f.plugin || f.kubeconfig != "" || f.contextName() != ""
}

// target is the API server that a command acts on.
type target struct {
	client.WithWatch

	Config    *rest.Config
	Namespace string
	// Local is true for the recua up of Home. Otherwise Context names the cluster.
	Local   bool
	Home    home.Home
	Context string
}

func (t *target) String() string {
	if t.Local {
		return "this machine"
	}
	return fmt.Sprintf("context %q", t.Context)
}

func (t *target) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: t.Namespace, Name: name}
}

// connect returns the target that the global flags name. It makes no request yet.
func (a *app) connect() (*target, error) {
	if a.namesCluster() {
		return a.open(false, a.contextName())
	}
	return a.connectLocal()
}

// connectLocal returns this machine, whatever cluster the environment names.
func (a *app) connectLocal() (*target, error) { return a.open(true, "") }

func (a *app) open(local bool, context string) (*target, error) {
	h, homeErr := home.Find()
	t := &target{Home: h, Local: local}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = a.kubeconfig
	if t.Local {
		if homeErr != nil {
			return nil, homeErr
		}
		if _, err := os.Stat(h.Kubeconfig()); errors.Is(err, fs.ErrNotExist) {
			return nil, notRunning(h)
		}
		rules.ExplicitPath = h.Kubeconfig()
	}
	if err := t.load(rules, context, a.namespace); err != nil {
		return nil, err
	}
	if !t.Local {
		t.recognise(h, home.Home(filepath.Dir(rules.GetDefaultFilename())))
	}
	t.Config.QPS = -1
	t.Config.UserAgent = "recua/" + version.Version
	t.Config.WarningHandler = rest.NewWarningWriter(a.Err, rest.WarningWriterOptions{Deduplicate: true})
	var err error
	if t.WithWatch, err = client.NewWithWatch(t.Config, client.Options{Scheme: kubeclient.Scheme()}); err != nil {
		return nil, fmt.Errorf("%s: %w", t, err)
	}
	a.connected = t
	return t, nil
}

// connectCluster is connect for a command that makes sense only on Kubernetes.
func (a *app) connectCluster() (*target, error) {
	if !a.namesCluster() {
		return nil, usagef("this command acts on a cluster; name one with --context (see kubectl config get-contexts)")
	}
	return a.connect()
}

// localHome returns the home for a command that makes sense only on this machine.
func (a *app) localHome() (home.Home, error) {
	if a.context != "" || a.kubeconfig != "" {
		return "", usagef("this command acts on this machine only; leave out --context and --kubeconfig")
	}
	return home.Find()
}

func (t *target) load(rules *clientcmd.ClientConfigLoadingRules, context, namespace string) error {
	file, err := rules.Load()
	if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	t.Context = cmp.Or(context, file.CurrentContext)
	if file.Contexts[t.Context] == nil {
		known := cmp.Or(strings.Join(slices.Sorted(maps.Keys(file.Contexts)), ", "), "none")
		return fmt.Errorf("the kubeconfig has no context %q (it has: %s); name one with --context", t.Context, known)
	}
	t.Namespace = cmp.Or(namespace, file.Contexts[t.Context].Namespace, "default")
	t.Config, err = clientcmd.NewNonInteractiveClientConfig(*file, t.Context, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if err != nil {
		return fmt.Errorf("%s: %w", t, err)
	}
	return nil
}

// recognise makes the target local if its server is the recua up of one of the homes, as when kubectl's context is that.
func (t *target) recognise(homes ...home.Home) {
	for _, h := range homes {
		// Other tools also write a file named kubeconfig, but no root key beside it.
		if _, err := os.Stat(h.RootKey()); err != nil {
			continue
		}
		if config, err := clientcmd.BuildConfigFromFlags("", h.Kubeconfig()); err == nil && config.Host == t.Config.Host {
			t.Local, t.Home = true, h
		}
	}
}

func notRunning(h home.Home) error {
	return fmt.Errorf("recua up is not running for %s; start it with recua up or recua serve SOURCE, or name a cluster with --context", h)
}

// selection is the -A and -l flags of a command that lists.
type selection struct {
	allNamespaces bool
	labels        string
}

func (s *selection) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "look in every namespace")
	s.addLabelFlag(cmd)
}

func (s *selection) addLabelFlag(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&s.labels, "selector", "l", "", "only objects with these labels, such as team=search,tier!=free")
}

func (s selection) options(t *target) (*client.ListOptions, error) {
	selector, err := labels.Parse(s.labels)
	if err != nil {
		return nil, usagef("selector %q: %w", s.labels, err)
	}
	options := &client.ListOptions{LabelSelector: selector}
	if !s.allNamespaces {
		options.Namespace = t.Namespace
	}
	return options, nil
}

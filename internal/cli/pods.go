package cli

import (
	"time"

	"github.com/spf13/cobra"

	"recua.dev/recua/internal/server"
)

func newController() *cobra.Command {
	var config string
	cmd := &cobra.Command{
		Use:     "controller",
		Short:   "Run a cluster's controller (the chart does this)",
		Example: "  recua controller --config /etc/recua/config.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return server.Controller(cmd.Context(), config) },
	}
	cmd.Flags().StringVar(&config, "config", "/etc/recua/config.yaml", "the settings that the chart wrote")
	return cmd
}

func newClusterGateway() *cobra.Command {
	var o server.ClusterGatewayOptions
	cmd := &cobra.Command{
		Use:     "gateway",
		Short:   "Run one of a cluster's gateways (the chart does this)",
		Long:    "Runs one of a cluster's gateways. The chart starts this command; add flags through its value gateway.args.",
		Example: "  recua install --context prod --set 'gateway.args={--max-body=128Mi}'",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return server.ClusterGateway(cmd.Context(), o) },
	}
	flags := cmd.Flags()
	o.AddFlags(flags)
	flags.Lookup("auth").Usage = "whether callers need a key (default required)"
	flags.StringVar(&o.TLSDir, "tls-dir", "", "also serve HTTPS, with tls.crt and tls.key from this folder")
	flags.DurationVar(&o.ShutdownDelay, "shutdown-delay", 5*time.Second, "when stopping, accept connections until none has come for this long")
	return cmd
}

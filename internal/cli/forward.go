package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

const gatewayService = "recua-gateway"

// forwardGateway opens a loopback port that leads to a gateway pod. The API server's service proxy will not do, since
// it drops the Authorization header.
func (t *target) forwardGateway(ctx context.Context) (address string, stop func(), err error) {
	pod, err := t.gatewayPod(ctx)
	if err == nil {
		var port uint16
		if port, stop, err = t.forward(ctx, pod); err == nil {
			return fmt.Sprintf("http://127.0.0.1:%d", port), stop, nil
		}
	}
	return "", nil, fmt.Errorf("port-forward to the gateway: %w", err)
}

type podPort struct {
	name string
	port int32
}

// gatewayPod returns a ready pod behind the Service's first port, which is always plain HTTP.
func (t *target) gatewayPod(ctx context.Context) (podPort, error) {
	var service corev1.Service
	if err := t.Get(ctx, client.ObjectKey{Namespace: v1alpha1.SystemNamespace, Name: gatewayService}, &service); err != nil {
		return podPort{}, err
	}
	var list discoveryv1.EndpointSliceList
	if err := t.List(ctx, &list, client.InNamespace(service.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service.Name}); err != nil {
		return podPort{}, err
	}
	for _, slice := range list.Items {
		i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool {
			return p.Port != nil && p.Name != nil && *p.Name == service.Spec.Ports[0].Name
		})
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; i < 0 || endpoint.TargetRef == nil || ready != nil && !*ready {
				continue
			}
			return podPort{name: endpoint.TargetRef.Name, port: *slice.Ports[i].Port}, nil
		}
	}
	return podPort{}, errors.New("no gateway pod is ready")
}

func (t *target) forward(ctx context.Context, pod podPort) (local uint16, stop func(), err error) {
	server, _, err := rest.DefaultServerUrlFor(t.Config)
	if err != nil {
		return 0, nil, err
	}
	ctx, stop = context.WithCancel(ctx)
	defer func(stop func()) {
		if err != nil {
			stop()
		}
	}(stop)
	ready, ended := make(chan struct{}), make(chan error, 1)
	forwarder, err := t.forwarder(ctx, server.JoinPath("api/v1/namespaces", v1alpha1.SystemNamespace, "pods", pod.name, "portforward"), pod.port, ready)
	if err != nil {
		return 0, nil, err
	}
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case err := <-ended:
		return 0, nil, errors.Join(err, ctx.Err())
	case <-ctx.Done():
		return 0, nil, ctx.Err()
	case <-ready:
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return 0, nil, err
	}
	return ports[0].Local, stop, nil
}

// forwarder tunnels through a WebSocket, which proxies pass, and falls back to the SPDY of older servers.
func (t *target) forwarder(ctx context.Context, address *url.URL, port int32, ready chan struct{}) (*portforward.PortForwarder, error) {
	tunnel, err := portforward.NewSPDYOverWebsocketDialer(address, t.Config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(t.Config)
	if err != nil {
		return nil, err
	}
	direct := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, address)
	dialer := portforward.NewFallbackDialer(tunnel, direct, func(error) bool { return true })
	return portforward.NewOnAddresses(dialer, []string{"127.0.0.1"}, []string{fmt.Sprint("0:", port)}, ctx.Done(), ready, io.Discard, io.Discard)
}

package embedded

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/url"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace/noop"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	crdoptions "k8s.io/apiextensions-apiserver/pkg/cmd/server/options"
	generatedopenapi "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	openapinamer "k8s.io/apiserver/pkg/endpoints/openapi"
	genericserver "k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/apiserver/pkg/util/openapi"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"recua.dev/recua/api/v1alpha1"
)

// compactEvery bounds the history that etcd keeps to about twice this, so the store's size follows its content.
const compactEvery = time.Minute

func newAPI(etcd string, self *rest.Config) (*apiextensions.CustomResourceDefinitions, error) {
	storage := genericoptions.NewEtcdOptions(storagebackend.NewDefaultConfig(keyPrefix,
		apiextensions.Codecs.LegacyCodec(apiextensionsv1.SchemeGroupVersion)))
	storage.StorageConfig.Transport.ServerList = []string{etcd}
	storage.StorageConfig.CompactionInterval = compactEvery
	storage.StorageConfig.CountMetricPollPeriod = 0
	storage.StorageConfig.DBMetricPollInterval = 0
	// etcd is in this process, so a second copy of every object would buy nothing.
	storage.EnableWatchCache = false
	// Nothing here collects garbage, so a delete must never wait for a collector's finalizer.
	storage.EnableGarbageCollection = false
	storage.SkipHealthEndpoints = true

	config := genericserver.NewRecommendedConfig(apiextensions.Codecs)
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	config.MergedResourceConfig = apiextensions.DefaultAPIResourceConfigSource()
	config.ExternalAddress = strings.TrimPrefix(self.Host, "https://")
	config.LoopbackClientConfig = rest.CopyConfig(self)
	config.Authentication.Authenticator = bearertoken.New(ownerToken(self.BearerToken))
	config.Authorization.Authorizer = authorizerfactory.NewAlwaysAllowAuthorizer()
	config.AdmissionControl = terminationGuard{}
	config.AggregatedDiscoveryGroupManager = aggregated.NewResourceManager("apis")
	definitions := openapi.GetOpenAPIDefinitionsWithoutDisabledFeatures(generatedopenapi.GetOpenAPIDefinitions)
	namer := openapinamer.NewDefinitionNamer(apiextensions.Scheme, scheme.Scheme)
	config.OpenAPIConfig = genericserver.DefaultOpenAPIConfig(definitions, namer)
	config.OpenAPIV3Config = genericserver.DefaultOpenAPIV3Config(definitions, namer)
	if err := storage.ApplyTo(&config.Config); err != nil {
		return nil, err
	}

	completed := (&apiextensions.Config{
		GenericConfig: config,
		ExtraConfig: apiextensions.ExtraConfig{
			CRDRESTOptionsGetter: crdoptions.NewCRDRESTOptionsGetter(*storage, config.ResourceTransformers, config.StorageObjectCountTracker),
			ServiceResolver:      noServices{},
			AuthResolverWrapper:  webhook.NewDefaultAuthenticationInfoResolverWrapper(nil, nil, self, noop.NewTracerProvider()),
		},
	}).Complete()
	// Complete turns discovery off, expecting an aggregator in front.
	completed.GenericConfig.EnableDiscovery = true
	api, err := completed.New(genericserver.NewEmptyDelegate())
	if err != nil {
		return nil, err
	}
	version := metav1.GroupVersionForDiscovery{GroupVersion: v1alpha1.GroupVersion.String(), Version: v1alpha1.GroupVersion.Version}
	api.GenericAPIServer.DiscoveryGroupManager.AddGroup(metav1.APIGroup{
		Name: v1alpha1.GroupVersion.Group, Versions: []metav1.GroupVersionForDiscovery{version}, PreferredVersion: version,
	})
	return api, nil
}

// ownerToken admits the one user of a home.
type ownerToken string

func (t ownerToken) AuthenticateToken(_ context.Context, token string) (*authenticator.Response, bool, error) {
	if subtle.ConstantTimeCompare([]byte(token), []byte(t)) != 1 {
		return nil, false, nil
	}
	owner := &user.DefaultInfo{Name: "owner", Groups: []string{user.SystemPrivilegedGroup, user.AllAuthenticated}}
	return &authenticator.Response{User: owner}, true, nil
}

type noServices struct{}

func (noServices) ResolveEndpoint(string, string, int32) (*url.URL, error) {
	return nil, errors.New("recua up has no Services")
}

package weights

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"recua.dev/recua/internal/version"
	"recua.dev/recua/internal/weights/source"
)

var errNoRanges = errors.New("the server does not serve parts of files")

// newTransport speaks only HTTP/1.1, because HTTP/2 would put the parallel requests on one connection.
func newTransport(env variables, scheme source.Scheme, l limits) (*http.Transport, error) {
	config := &tls.Config{InsecureSkipVerify: scheme == source.S3 && env.off("S3_VERIFY_SSL")}
	if bundle := env.first("CA_BUNDLE", "AWS_CA_BUNDLE"); bundle != "" {
		var err error
		if config.RootCAs, err = trusting(bundle); err != nil {
			return nil, err
		}
	}
	return &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: l.stall}).DialContext,
		TLSClientConfig:       config,
		TLSHandshakeTimeout:   l.stall,
		ResponseHeaderTimeout: l.stall,
		MaxIdleConnsPerHost:   l.connections,
		DisableCompression:    true,
	}, nil
}

// trusting adds certificates, given as PEM or as its file, to the system's.
func trusting(bundle string) (*x509.CertPool, error) {
	pem := []byte(bundle)
	if !strings.Contains(bundle, "-----BEGIN") {
		pem, _ = os.ReadFile(bundle)
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	if !pool.AppendCertsFromPEM(pem) {
		return nil, refuse(ReasonInvalid, "CA_BUNDLE or AWS_CA_BUNDLE holds no certificate; give PEM text or the path of a PEM file")
	}
	return pool, nil
}

// authorizer sends a credential to one scheme, host and port, wherever redirects and page links lead.
type authorizer struct {
	next   http.RoundTripper
	origin *url.URL
	header string
}

func (a authorizer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("User-Agent", "recua/"+version.Version)
	if a.header != "" && r.URL.Scheme == a.origin.Scheme && r.URL.Host == a.origin.Host {
		r.Header.Set("Authorization", a.header)
	}
	return a.next.RoundTrip(r)
}

// web makes GET requests.
type web struct {
	transport http.RoundTripper
	// explain turns a status that means "no" into advice, or returns nil.
	explain func(*http.Response) error
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	// The address that was left may hold a signature.
	next.Header.Del("Referer")
	switch {
	case len(via) >= 10:
		return refuse(ReasonFailed, "the server redirects more than 10 times")
	case via[0].URL.Scheme == "https" && next.URL.Scheme != "https":
		return refuse(ReasonFailed, "the server redirects from https to %s://%s, which is not safe", next.URL.Scheme, next.URL.Host)
	}
	return nil
}

// get returns a successful response.
func (w web) get(ctx context.Context, address string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, refuse(ReasonInvalid, "%v", withoutURL(err))
	}
	if header != nil {
		request.Header = header
	}
	response, err := (&http.Client{Transport: w.transport, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	if err := w.explain(response); err != nil {
		return nil, err
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return nil, &statusError{response.Request.URL.Host, response.StatusCode, time.Duration(min(seconds, 60)) * time.Second}
}

// withoutURL keeps signed addresses out of messages, and tells what to do about a private CA.
func withoutURL(err error) error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return refuse(ReasonDenied, "%v; for a private CA put its certificate in CA_BUNDLE", err)
	}
	return err
}

// opener reads ranges of the file at an address. An entity tag makes sure that all come from the same version.
func (w web) opener(address, etag string) func(context.Context, int64, int64) (io.ReadCloser, error) {
	return func(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
		header := http.Header{}
		if length >= 0 {
			header.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
		}
		response, err := w.get(ctx, address, header)
		if err != nil {
			return nil, err
		}
		switch now := response.Header.Get("ETag"); {
		case etag != "" && now != "" && now != etag:
			err = replaced()
		case length >= 0 && !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset)):
			err = errNoRanges
		default:
			return response.Body, nil
		}
		_ = response.Body.Close()
		return nil, err
	}
}

func replaced() error {
	return refuse(ReasonChanged, "a file was replaced during the download; try again once the upload is over")
}

// statusError is an answer with no advice of its own.
type statusError struct {
	host       string
	code       int
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return fmt.Sprintf("%s answered %d %s", e.host, e.code, http.StatusText(e.code))
}

func (e *statusError) transient() bool {
	return e.code >= 500 || e.code == http.StatusTooManyRequests || e.code == http.StatusRequestTimeout
}

func denied(code int) bool { return code == http.StatusUnauthorized || code == http.StatusForbidden }

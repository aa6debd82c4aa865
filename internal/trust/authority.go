package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"time"
)

const (
	authorityLifetime = 20 * 365 * 24 * time.Hour
	// clockSkew dates every certificate back, for machines whose clocks are behind.
	clockSkew = 5 * time.Minute
)

// Pair is a certificate and its private key, in PEM.
type Pair struct{ Certificate, Key []byte }

// Authority is Recua's own CA, which signs the engines' certificates and nothing else.
type Authority struct {
	// Certificate is what verifiers need, in PEM.
	Certificate []byte

	signer tls.Certificate
}

// EngineName is the name in the certificates of a Model's engines. No DNS server knows it; it keeps one Model's engine
// from standing in for another's. A namespace holds no dot, so no two Models share a name.
func EngineName(namespace, model string) string {
	return model + "." + namespace + ".engine.recua.internal"
}

// NewAuthorityPair makes the certificate and key of a new CA.
func NewAuthorityPair(now time.Time) (Pair, error) {
	return sign(&x509.Certificate{
		Subject:   pkix.Name{CommonName: "Recua engine CA"},
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(authorityLifetime),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
}

// LoadAuthority reads what NewAuthorityPair made.
func LoadAuthority(pair Pair) (*Authority, error) {
	signer, err := tls.X509KeyPair(pair.Certificate, pair.Key)
	if err != nil {
		return nil, fmt.Errorf("reading the engine CA: %w", err)
	}
	return &Authority{Certificate: pair.Certificate, signer: signer}, nil
}

// Issue makes a server certificate for one name.
func (a *Authority) Issue(name string, now time.Time, lifetime time.Duration) (Pair, error) {
	return sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Recua engine"}, DNSNames: []string{name},
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, &a.signer)
}

// RenewAt is when a pair should be replaced: after a third of its life, so that an engine which reads it only at its
// start has most of that life left. It is the zero time for a pair that this CA did not issue for name.
func (a *Authority) RenewAt(pair Pair, name string) time.Time {
	parsed, err := tls.X509KeyPair(pair.Certificate, pair.Key)
	if err != nil || parsed.Leaf.CheckSignatureFrom(a.signer.Leaf) != nil || parsed.Leaf.VerifyHostname(name) != nil {
		return time.Time{}
	}
	issued := parsed.Leaf.NotBefore.Add(clockSkew)
	return issued.Add(parsed.Leaf.NotAfter.Sub(issued) / 3)
}

// sign gives template a new key. Without a signer the certificate signs itself.
func sign(template *x509.Certificate, signer *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Pair{}, err
	}
	return Pair{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}),
	}, nil
}

// EngineTLS returns the function that gives a gateway its TLS settings towards one Model's engines.
func EngineTLS(authority []byte) (func(namespace, model string) *tls.Config, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authority) {
		return nil, errors.New("the engine CA's certificate is not PEM")
	}
	return func(namespace, model string) *tls.Config {
		return &tls.Config{RootCAs: roots, ServerName: EngineName(namespace, model), MinVersion: tls.VersionTLS12}
	}, nil
}

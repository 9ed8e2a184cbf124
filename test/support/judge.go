// Answers what Go itself makes of certificates, keys and proxy settings: one JSON question in, one answer out.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"os"
	"time"
)

type question struct {
	Kind          string
	Cert, Key     []byte
	Leaf          []byte
	Sent, Roots   [][]byte
	Usage, Server string
	Now           int64
}

type answer struct {
	Refusal string `json:"refusal,omitempty"`
	Count   int    `json:"count"`
	Proxy   string `json:"proxy,omitempty"`
}

// pair loads a server's files, and parses what it would send, as its peer does.
func pair(q question) (int, error) {
	loaded, err := tls.X509KeyPair(q.Cert, q.Key)
	for _, der := range loaded.Certificate {
		if _, err := x509.ParseCertificate(der); err != nil {
			return 0, err
		}
	}
	return len(loaded.Certificate), err
}

// bundle is as strict as Kubernetes is with a file of CAs.
func bundle(q question) (count int, err error) {
	for block, rest := pem.Decode(q.Cert); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" || len(block.Headers) > 0 {
			continue
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return 0, err
		}
		count++
	}
	if count == 0 {
		err = errors.New("no certificate")
	}
	return count, err
}

func chain(q question) error {
	usages := map[string]x509.ExtKeyUsage{"server": x509.ExtKeyUsageServerAuth, "client": x509.ExtKeyUsageClientAuth}
	options := x509.VerifyOptions{
		Roots:         x509.NewCertPool(),
		Intermediates: x509.NewCertPool(),
		CurrentTime:   time.UnixMilli(q.Now),
		KeyUsages:     []x509.ExtKeyUsage{usages[q.Usage]},
	}
	leaf, err := x509.ParseCertificate(q.Leaf)
	if err != nil {
		return err
	}
	for _, der := range q.Sent {
		ca, err := x509.ParseCertificate(der)
		if err != nil {
			return err
		}
		options.Intermediates.AddCert(ca)
	}
	for _, der := range q.Roots {
		if ca, err := x509.ParseCertificate(der); err == nil {
			options.Roots.AddCert(ca)
		}
	}
	_, err = leaf.Verify(options)
	return err
}

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for in.More() {
		var q question
		var a answer
		err := in.Decode(&q)
		if err != nil {
			panic(err)
		}
		switch q.Kind {
		case "pair":
			a.Count, err = pair(q)
		case "bundle":
			a.Count, err = bundle(q)
		case "chain":
			err = chain(q)
		case "proxy":
			request, _ := http.NewRequest("GET", q.Server, nil)
			if proxy, _ := http.ProxyFromEnvironment(request); proxy != nil {
				a.Proxy = proxy.String()
			}
		default:
			panic(q.Kind)
		}
		if err != nil {
			a.Refusal = err.Error()
		}
		out.Encode(a)
	}
}

// Reads a JSON list of clusters, each with the files that a mesh's CA is given. It signs a workload's certificate in
// each, as that CA would, and prints what went wrong in the handshake of each pair. A workload trusts only the roots.
package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"math/big"
	"net"
	"os"
	"time"
)

type cluster struct{ Name, Chain, Key, Roots string }

const workloadName = "web.shop.serviceaccount.identity.linkerd.cluster.local"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func workload(c cluster) *tls.Config {
	ca := must(tls.X509KeyPair([]byte(c.Chain), []byte(c.Key)))
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	leaf := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
		SerialNumber: big.NewInt(time.Now().UnixNano()),
		DNSNames:     []string{workloadName},
		NotBefore:    time.Now().Add(-time.Minute),
		NotAfter:     time.Now().Add(time.Hour),
		KeyUsage:     x509.KeyUsageDigitalSignature,
		ExtKeyUsage:  []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, must(x509.ParseCertificate(ca.Certificate[0])), &key.PublicKey, ca.PrivateKey))
	own := tls.Certificate{Certificate: append([][]byte{leaf}, ca.Certificate...), PrivateKey: key}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(c.Roots))
	return &tls.Config{
		Certificates: []tls.Certificate{own},
		RootCAs:      roots,
		ClientCAs:    roots,
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ServerName:   workloadName,
	}
}

func handshake(client, server *tls.Config) error {
	listener := must(tls.Listen("tcp", "127.0.0.1:0", server))
	defer listener.Close()
	served := make(chan error)
	go func() {
		connection := must(listener.Accept())
		defer connection.Close()
		served <- connection.(*tls.Conn).Handshake()
	}()
	connection := tls.Client(must(net.Dial("tcp", listener.Addr().String())), client)
	defer connection.Close()
	refused := connection.Handshake()
	if err := <-served; refused == nil {
		return err
	}
	return refused
}

func main() {
	var clusters []cluster
	must(0, json.NewDecoder(os.Stdin).Decode(&clusters))
	failures := []string{}
	for _, from := range clusters {
		for _, to := range clusters {
			if err := handshake(workload(from), workload(to)); err != nil {
				failures = append(failures, fmt.Sprintf("%s to %s: %v", from.Name, to.Name, err))
			}
		}
	}
	must(0, json.NewEncoder(os.Stdout).Encode(failures))
}

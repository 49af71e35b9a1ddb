package cli

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/waybill/waybill/client"
)

// connection says where the server is and who calls it. Each of its flags has a WAYBILL_ variable.
type connection struct {
	flags                     *pflag.FlagSet
	server                    string
	useTLS                    bool
	ca, cert, key, serverName string
	token, tokenFile          string
	tokenInClear              bool
}

func newConnection() *connection {
	c := &connection{flags: pflag.NewFlagSet("connection", pflag.ContinueOnError)}
	c.flags.SortFlags = false
	c.flags.StringVar(&c.server, "server", client.DefaultAddress, "the server's `HOST:PORT`, or several with commas")
	c.flags.BoolVar(&c.useTLS, "tls", false, "use TLS; the next four flags imply it")
	c.flags.StringVar(&c.ca, "ca", "", "trust the authorities in this PEM `FILE`, not the system's")
	c.flags.StringVar(&c.serverName, "server-name", "", "the `NAME` to expect in the server's certificate")
	c.flags.StringVar(&c.cert, "client-cert", "", "identify with the certificate in this PEM `FILE`")
	c.flags.StringVar(&c.key, "client-key", "", "the PEM `FILE` with that certificate's key")
	c.flags.StringVar(&c.token, "token", "", "bearer `TOKEN`; other users can see flags, so prefer the variable")
	c.flags.StringVar(&c.tokenFile, "token-file", "", "read the bearer token from this `FILE`")
	c.flags.BoolVar(&c.tokenInClear, "token-in-clear", false, "let the token leave this machine without TLS")
	c.flags.VisitAll(func(flag *pflag.Flag) { flag.Usage += " [" + variableOf(flag) + "]" })
	return c
}

func variableOf(flag *pflag.Flag) string {
	return "WAYBILL_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// readVariables fills in the flags that were not given. Either token flag overrides both token variables.
func (c *connection) readVariables() (err error) {
	tokenGiven := c.flags.Changed("token") || c.flags.Changed("token-file")
	c.flags.VisitAll(func(flag *pflag.Flag) {
		value := os.Getenv(variableOf(flag))
		if value == "" || flag.Changed || tokenGiven && (flag.Name == "token" || flag.Name == "token-file") {
			return
		}
		if c.flags.Set(flag.Name, value) != nil {
			err = usagef("%s must be true or false", variableOf(flag))
		}
	})
	return err
}

func (c *connection) dial(options ...client.Option) (*client.Client, error) {
	if c.encrypted() {
		config, err := c.tlsConfig()
		if err != nil {
			return nil, err
		}
		options = append(options, client.WithTLS(config))
	}
	token, err := c.readToken()
	if err != nil {
		return nil, err
	}
	if options = append(options, client.WithToken(token)); c.tokenInClear {
		options = append(options, client.WithTokenInClear())
	}
	connected, err := client.New(c.server, options...)
	if errors.Is(err, client.ErrTokenInClear) {
		return nil, usagef("%s; add --tls, or --token-in-clear on a network that you trust", withoutPrefix(err))
	} else if err != nil {
		return nil, usagef("%s", withoutPrefix(err))
	}
	return connected, nil
}

func (c *connection) encrypted() bool { return c.useTLS || c.ca+c.cert+c.key+c.serverName != "" }

func (c *connection) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: c.serverName}
	if (c.cert == "") != (c.key == "") {
		return nil, usagef("--client-cert and --client-key go together")
	}
	if c.cert != "" {
		cert, certErr := readTextFile("--client-cert", c.cert)
		key, keyErr := readTextFile("--client-key", c.key)
		if err := errors.Join(certErr, keyErr); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("--client-cert and --client-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if c.ca != "" {
		authorities, err := readTextFile("--ca", c.ca)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("--ca: %s holds no PEM certificate", c.ca)
		}
	}
	return config, nil
}

func (c *connection) readToken() (string, error) {
	if c.tokenFile == "" {
		return c.token, nil
	}
	if c.token != "" {
		return "", usagef("give a token or a token file, not both")
	}
	token, err := readTextFile("--token-file", c.tokenFile)
	if err == nil && strings.TrimSpace(string(token)) == "" {
		err = fmt.Errorf("--token-file: %s is empty", c.tokenFile)
	}
	return string(token), err
}

func readTextFile(flag, path string) ([]byte, error) {
	const limit = 4 << 20
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), limit+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	} else if len(text) > limit {
		return nil, fmt.Errorf("%s: %s is larger than %d MiB", flag, path, limit>>20)
	}
	return text, nil
}

// words are the flags that take a later command to the same server. They never hold the token.
func (c *connection) words() (words []string) {
	c.flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "token" {
			words = append(words, flagWords(flag)...)
		}
	})
	return words
}

func flagWords(flag *pflag.Flag) (words []string) {
	if list, repeated := flag.Value.(pflag.SliceValue); repeated {
		for _, value := range list.GetSlice() {
			words = append(words, "--"+flag.Name, value)
		}
		return words
	}
	switch value := flag.Value.String(); flag.NoOptDefVal {
	case "":
		return []string{"--" + flag.Name, value}
	case value:
		return []string{"--" + flag.Name}
	default:
		return []string{"--" + flag.Name + "=" + value}
	}
}

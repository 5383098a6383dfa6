package config

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

type probe struct {
	HTTPGet struct{ Port int } `yaml:"httpGet"`
	Timeout int                `yaml:"timeoutSeconds"`
}

type setting struct{ Name, Value string }

type podSpec struct {
	Grace    int                         `yaml:"terminationGracePeriodSeconds"`
	DNS      struct{ Options []setting } `yaml:"dnsConfig"`
	Sidecars []struct {
		Env       []setting
		Resources struct{ Limits struct{ Memory string } }
		Startup   probe `yaml:"startupProbe"`
		Readiness probe `yaml:"readinessProbe"`
		Liveness  probe `yaml:"livenessProbe"`
	} `yaml:"initContainers"`
}

// readManifest returns the proxy's config and its pod, from a file under deploy.
func readManifest(t *testing.T, name string) (c *Config, pod podSpec) {
	data, err := os.ReadFile("../../../../../deploy/" + name)
	if err != nil {
		t.Fatal(err)
	}
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var object struct {
			Kind string
			Data map[string]string
			Spec struct{ Template struct{ Spec podSpec } }
		}
		switch err := documents.Decode(&object); {
		case err == io.EOF:
			return c, pod
		case err != nil:
			t.Fatal(err)
		case object.Kind == "ConfigMap":
			c = mustParse(t, object.Data["proxy.yaml"])
		case object.Kind == "Deployment":
			pod = object.Spec.Template.Spec
		}
	}
}

func TestKubernetesManifests(t *testing.T) {
	for _, name := range []string{"sidecar.yaml", "pair-caller.yaml", "pair-server.yaml"} {
		t.Run(name, func(t *testing.T) {
			c, pod := readManifest(t, name)
			sidecar := pod.Sidecars[0]
			for _, p := range []probe{sidecar.Startup, sidecar.Readiness, sidecar.Liveness} {
				if c.Admin.Addr != fmt.Sprint("0.0.0.0:", p.HTTPGet.Port) || p.Timeout <= 1 {
					t.Errorf("the kubelet probes port %d for %d s, and admin is %s", p.HTTPGet.Port, p.Timeout, c.Admin)
				}
			}
			if c.DrainTimeout >= time.Duration(pod.Grace)*time.Second {
				t.Errorf("a drain of %v does not fit in %d s", c.DrainTimeout, pod.Grace)
			}
			soft, _ := strconv.Atoi(strings.TrimSuffix(sidecar.Env[0].Value, "MiB"))
			hard, _ := strconv.Atoi(strings.TrimSuffix(sidecar.Resources.Limits.Memory, "Mi"))
			if sidecar.Env[0].Name != "GOMEMLIMIT" || soft == 0 || soft >= hard {
				t.Errorf("%v is no soft limit under %d MiB", sidecar.Env[0], hard)
			}
			if !slices.Contains(pod.DNS.Options, setting{"ndots", "2"}) {
				t.Errorf("the resolver's options are %v", pod.DNS.Options)
			}
		})
	}
}

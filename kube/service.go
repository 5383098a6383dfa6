package kube

import (
	"errors"
	"fmt"
	"regexp"
)

// A Service names one port of a Kubernetes Service.
type Service struct {
	Name string
	// Namespace is the [Cluster]'s if empty.
	Namespace string
	// Port is the port's name in the Service, or else the number that its pods
	// listen on. It may be empty if the Service has one TCP port.
	Port string
}

// label is a DNS label of RFC 1123, as all three names must be.
var label = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// Validate reports a name that no cluster could have.
func (s Service) Validate() error {
	if s.Name == "" {
		return errors.New("kube: the service has no name")
	}
	for _, field := range [...]struct{ what, value string }{{"service", s.Name}, {"namespace", s.Namespace}, {"port", s.Port}} {
		if field.value != "" && !label.MatchString(field.value) {
			return fmt.Errorf("kube: %s %q must be the name alone: at most 63 lower-case letters, digits and hyphens", field.what, field.value)
		}
	}
	return nil
}

func (s Service) wrap(err error) error {
	return fmt.Errorf("kube: service %s/%s: %w", s.Namespace, s.Name, err)
}

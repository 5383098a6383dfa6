package fleet

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
	"evenkeel.example/evenkeel/internal/testcert"
	"evenkeel.example/evenkeel/kube"
)

const (
	slicesPath = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
	rbacPath   = "/apis/rbac.authorization.k8s.io/v1/namespaces/default"

	isReady       = `{"ready":true}`
	isTerminating = `{"ready":false,"serving":true,"terminating":true}`
	// preStop is how long a pod serves on after it is marked as terminating.
	preStop = 200 * time.Millisecond
)

// cluster is a real API server, and a network for pods. Slices may not name
// loopback addresses, so that is a namespace in which 10.244.0.0/16 is local.
type cluster struct {
	*peer.Cluster
	pods     peer.Site
	services atomic.Int64
}

func startCluster(t *testing.T) *cluster {
	ip, pods := peer.Need(t, "ip"), peer.Isolated(t)
	if err := pods.Do(exec.Command(ip, "address", "add", "10.244.0.1/16", "dev", "lo").Run); err != nil {
		t.Fatal(err)
	}
	return &cluster{Cluster: peer.Kubernetes(t, peer.Loopback), pods: pods}
}

// service is a Service's pods, the account of its caller, and that caller's transport.
// Each pod has a port of its own, and so a slice of its own.
type service struct {
	*testing.T
	*cluster
	name   string
	subnet int64
	http2  bool
	cert   tls.Certificate
	rt     *evenkeel.Transport
	count  int
}

func (c *cluster) newService(t *testing.T, http2 bool) *service {
	cert, roots := testcert.New("svc.test")
	s := &service{T: t, cluster: c, subnet: c.services.Add(1), http2: http2, cert: cert, rt: trusting(t, roots)}
	s.name, s.rt.DialContext = fmt.Sprint("orders-", s.subnet), c.pods.Dial
	c.Do(t, http.MethodPost, rbacPath+"/roles", fmt.Sprintf(`{"metadata":{"name":%q}}`, s.name))
	c.Do(t, http.MethodPost, rbacPath+"/rolebindings", fmt.Sprintf(`{"metadata":{"name":%[1]q},
		"roleRef":{"kind":"Role","name":%[1]q},"subjects":[{"kind":"ServiceAccount","name":%[1]q}]}`, s.name))
	return s
}

func (s *service) allow(verbs string) {
	s.Do(s, http.MethodPatch, rbacPath+"/roles/"+s.name,
		`{"rules":[{"apiGroups":["discovery.k8s.io"],"resources":["endpointslices"],"verbs":[`+verbs+`]}]}`)
}

func (s *service) watch() {
	token := filepath.Join(s.TempDir(), "token")
	if err := os.WriteFile(token, []byte(s.ServiceAccount(s, "default", s.name)), 0o600); err != nil {
		s.Fatal(err)
	}
	api := kube.Cluster{Server: s.URL(), TokenFile: token, CAFile: s.Cert.CertFile, Logger: slog.New(slog.NewTextHandler(s.Output(), nil))}
	w, err := api.Watch(kube.Service{Name: s.name, Namespace: "default", Port: "https"})
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { w.Close() })
	s.rt.Resolver = kube.Resolver{"svc.test": w}
}

func (s *service) call() error {
	_, err := post(context.Background(), s.rt, "https://svc.test/")
	return err
}

// load offers 400 requests a second, none of which may fail, until the result is called.
func (s *service) load() (stop func()) {
	s.allow(`"list","watch"`)
	s.watch()
	eventually(s.T, "a request succeeds", func() bool { return s.call() == nil })
	var sent atomic.Int64
	end := offer(func() {
		results := make(chan error)
		for range 4 {
			go func() { results <- s.call() }()
		}
		for range 4 {
			sent.Add(1)
			if err := <-results; err != nil {
				s.Error(err)
			}
		}
	})
	return func() {
		end()
		s.Logf("%d requests", sent.Load())
	}
}

type pod struct {
	name, ip string
	server   *http.Server
	listedAt time.Time // The write of its slice began then.
	firstAt  atomic.Pointer[time.Time]
	requests atomic.Int64
}

func (s *service) startPods(n int) (pods []*pod) {
	for range n {
		s.count++
		p := &pod{name: fmt.Sprint(s.name, "-", s.count), ip: fmt.Sprintf("10.244.%d.%d", s.subnet, s.count)}
		var l net.Listener
		if err := s.pods.Do(func() (err error) {
			l, err = net.Listen("tcp", p.ip+":0")
			return err
		}); err != nil {
			s.Fatal(err)
		}
		p.server = serve(s.T, l, s.cert, s.http2, func(http.ResponseWriter, *http.Request) {
			p.firstAt.CompareAndSwap(nil, new(time.Now()))
			p.requests.Add(1)
			time.Sleep(5 * time.Millisecond)
		})
		p.listedAt = time.Now()
		s.Do(s, http.MethodPost, slicesPath, fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"kubernetes.io/service-name":%q}},
			"addressType":"IPv4","ports":[{"name":"admin","port":1},{"name":"https","port":%d}],%s}`,
			p.name, s.name, l.Addr().(*net.TCPAddr).Port, p.endpoints(isReady)))
		pods = append(pods, p)
	}
	return pods
}

func (p *pod) endpoints(conditions string) string {
	return fmt.Sprintf(`"endpoints":[{"addresses":[%q],"conditions":%s}]`, p.ip, conditions)
}

func (s *service) awaitTraffic(pods ...*pod) {
	for _, p := range pods {
		before := p.requests.Load()
		eventually(s.T, p.name+" has traffic", func() bool { return p.requests.Load() > before })
	}
}

// terminate ends a pod as Kubernetes does.
func (s *service) terminate(p *pod) {
	s.Do(s, http.MethodPatch, slicesPath+"/"+p.name, "{"+p.endpoints(isTerminating)+"}")
	time.Sleep(preStop)
	if err := p.server.Shutdown(s.Context()); err != nil {
		s.Error(err)
	}
	s.Do(s, http.MethodDelete, slicesPath+"/"+p.name, "")
}

func TestKubernetes(t *testing.T) {
	c := startCluster(t)

	t.Run("manifests", func(t *testing.T) { checkManifests(t, c.Cluster) })

	t.Run("missing permission", func(t *testing.T) {
		s := c.newService(t, false)
		s.startPods(1)
		s.watch()
		refused := func(verb string) bool {
			text := fmt.Sprint(s.call())
			return strings.Contains(text, "resources: [endpointslices], verbs: [list, watch]") && strings.Contains(text, "cannot "+verb+" resource")
		}
		if !refused("list") {
			t.Errorf("with no rule the error is %v", s.call())
		}
		s.allow(`"list"`)
		eventually(t, "the watch is refused", func() bool { return refused("watch") })
		s.allow(`"list","watch"`)
		eventually(t, "a request succeeds", func() bool { return s.call() == nil })
	})

	t.Run("rolling replacement", func(t *testing.T) {
		inBothProtocols(t, func(t *testing.T, http2 bool) {
			s := c.newService(t, http2)
			old := s.startPods(10)
			defer s.load()()
			s.awaitTraffic(old...)
			var fresh []*pod
			var delays []time.Duration
			for _, leaving := range old {
				p := s.startPods(1)[0]
				s.awaitTraffic(p)
				fresh, delays = append(fresh, p), append(delays, p.firstAt.Load().Sub(p.listedAt))
				s.terminate(leaving)
			}
			s.awaitTraffic(fresh...)
			slices.Sort(delays)
			t.Logf("from the write of a slice to its pod's first request: median %v, longest %v", delays[5], delays[9])
			// The median bears a machine that stalls, and is far below what a poll would give.
			if delays[5] > 200*time.Millisecond {
				t.Errorf("new pods waited for traffic for %v", delays)
			}
		})
	})

	t.Run("restart of the API server", func(t *testing.T) {
		s := c.newService(t, false)
		pods := s.startPods(3)
		defer s.load()()
		s.awaitTraffic(pods...)
		c.Stop()
		s.rt.CloseIdleConnections()
		s.awaitTraffic(pods...)
		c.Restart(t)
		s.awaitTraffic(s.startPods(1)...)
		s.terminate(pods[0])
		s.awaitTraffic(pods[1:]...)
	})
}

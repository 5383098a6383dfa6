package fleet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

// create posts every object of a manifest under deploy. An unknown field is an error.
func create(t *testing.T, c *peer.Cluster, name string) {
	data, err := os.ReadFile("../../deploy/" + name)
	if err != nil {
		t.Fatal(err)
	}
	for document := range strings.SplitSeq(string(data), "\n---\n") {
		var object struct{ APIVersion, Kind string }
		body, err := yaml.YAMLToJSONStrict([]byte(document))
		if err != nil || json.Unmarshal(body, &object) != nil {
			t.Fatalf("%s: %v in:\n%s", name, err, document)
		}
		group := "/apis/"
		if object.APIVersion == "v1" {
			group = "/api/"
		}
		c.Do(t, http.MethodPost, group+object.APIVersion+"/namespaces/shop/"+strings.ToLower(object.Kind)+"s?fieldValidation=Strict", string(body))
	}
}

// checkManifests has the API server accept them, and grant the caller what it needs and no more.
func checkManifests(t *testing.T, c *peer.Cluster) {
	c.Do(t, http.MethodPost, "/api/v1/namespaces", `{"metadata":{"name":"shop"}}`)
	for _, name := range []string{"sidecar.yaml", "pair-server.yaml", "pair-caller.yaml"} {
		create(t, c, name)
	}
	var caller struct {
		Spec struct {
			Template struct {
				Spec struct{ ServiceAccountName string }
			}
		}
	}
	if err := json.Unmarshal(c.Do(t, http.MethodGet, "/apis/apps/v1/namespaces/shop/deployments/cart", ""), &caller); err != nil {
		t.Fatal(err)
	}
	may := func(verb, namespace string) bool {
		var review struct{ Status struct{ Allowed bool } }
		reply := c.Do(t, http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", fmt.Sprintf(
			`{"spec":{"user":"system:serviceaccount:shop:%s","resourceAttributes":
			{"group":"discovery.k8s.io","resource":"endpointslices","verb":%q,"namespace":%q}}}`,
			caller.Spec.Template.Spec.ServiceAccountName, verb, namespace))
		return json.Unmarshal(reply, &review) == nil && review.Status.Allowed
	}
	eventually(t, "the caller may follow the Service", func() bool { return may("list", "shop") && may("watch", "shop") })
	if may("update", "shop") || may("list", "default") {
		t.Error("the caller may do more than it needs to")
	}
}

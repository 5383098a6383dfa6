// Package kube finds the replicas of Kubernetes Services for an Evenkeel transport.
//
// A Service's cluster IP hides its pods, so a client balances by connection at
// best. A [Watch] follows the Service's EndpointSlices instead, and a [Resolver]
// gives them to the transport, which then balances each request and acts on a
// change at once.
//
// The pod's service account needs this rule, in a Role of the Service's namespace:
//
//	apiGroups: [discovery.k8s.io]
//	resources: [endpointslices]
//	verbs: [list, watch]
//
// The package speaks to the API server with the standard library alone.
package kube

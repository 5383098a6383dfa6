package main

import (
	"crypto/tls"
	"time"

	"github.com/valyala/fasthttp"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/scenario"
)

// fasthttpContender is used as its documentation advises: pooled requests and
// responses, and DoTimeout. It has the pool and session cache of tuned net/http.
var fasthttpContender = lab.Contender{
	Name: scenario.Fasthttp, Title: "fasthttp",
	Client: load.NewClient("fasthttp", func(plan *load.Plan) (load.Sender, error) {
		config := plan.Setup.TLS()
		config.ClientSessionCache = tls.NewLRUClientSessionCache(0)
		s := &fasthttpSender{
			Plan:   plan,
			client: &fasthttp.Client{TLSConfig: config, MaxConnsPerHost: 1000},
			body:   make([]byte, plan.Request.BodyBytes),
		}
		for name, values := range plan.Request.Header {
			s.header = append(s.header, [2]string{name, values[0]})
		}
		return s, nil
	}),
}

type fasthttpSender struct {
	*load.Plan
	client *fasthttp.Client
	header [][2]string
	body   []byte
}

func (s *fasthttpSender) Send(c *load.Call) load.Reply {
	req, resp := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(req)
	defer fasthttp.ReleaseResponse(resp)
	req.SetRequestURI(s.URLs[c.URL])
	for _, field := range s.header {
		req.Header.Set(field[0], field[1])
	}
	if len(s.body) > 0 {
		req.Header.SetMethod(s.Request.Method)
		req.SetBodyRaw(s.body)
	}
	if err := s.client.DoTimeout(req, resp, time.Until(c.Deadline)); err != nil {
		return load.Reply{Err: err}
	}
	return load.Reply{Status: resp.StatusCode(), Protocol: 1, Bytes: len(resp.Body())}
}

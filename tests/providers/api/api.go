// Package api is the client that both test providers use. The test's own server decides what it answers.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/logging"
)

// Fields is the body of a request or an answer.
type Fields map[string]any

// ErrMissing stands for status 404.
var ErrMissing = errors.New("the object does not exist")

// Client logs its traffic as the plugin SDK does.
type Client struct {
	Endpoint string
}

// New falls back to a variable if the endpoint is not configured.
func New(endpoint string) *Client {
	if endpoint == "" {
		endpoint = os.Getenv("FALLBACK_ENDPOINT")
	}
	return &Client{Endpoint: endpoint}
}

// Ask sends one request.
func (c *Client) Ask(ctx context.Context, method, path string, sent Fields) (Fields, error) {
	body, err := json.Marshal(sent)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, c.Endpoint+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	logged := http.Client{Transport: logging.NewLoggingHTTPTransport(http.DefaultTransport)}
	answer, err := logged.Do(request)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	switch {
	case answer.StatusCode == http.StatusNotFound:
		return nil, ErrMissing
	case answer.StatusCode >= http.StatusBadRequest:
		return nil, fmt.Errorf("the request was not accepted (%d)%s", answer.StatusCode, answer.Header.Get("Reason"))
	}
	var received Fields
	return received, json.NewDecoder(answer.Body).Decode(&received)
}

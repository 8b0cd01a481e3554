package main

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

// large is an object whose schema is worth leaving out.
func large() *schema.Resource {
	resource := object()
	resource.Description = strings.Repeat("words ", 50_000)
	return resource
}

// checkSlowly accepts the path of a file that exists.
func checkSlowly(path any, _ string) ([]string, []error) {
	time.Sleep(300 * time.Millisecond)
	if _, err := os.Stat(path.(string)); err != nil {
		return nil, []error{err}
	}
	return nil, nil
}

// askedEachTime makes the CLI ask each process for the schema, as it does an older provider's.
type askedEachTime struct {
	*schema.GRPCProviderServer
}

func (s askedEachTime) GetProviderSchema(ctx context.Context, request *tfprotov5.GetProviderSchemaRequest) (*tfprotov5.GetProviderSchemaResponse, error) {
	response, err := s.GRPCProviderServer.GetProviderSchema(ctx, request)
	if err == nil && os.Getenv("ASKED_EACH_TIME") != "" {
		response.ServerCapabilities.GetProviderSchemaOptional = false
	}
	return response, err
}

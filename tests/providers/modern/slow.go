package main

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/function"
)

// slow is a function that takes 200 ms to say yes.
type slow struct{}

func (slow) Metadata(_ context.Context, _ function.MetadataRequest, response *function.MetadataResponse) {
	response.Name = "slow"
}

func (slow) Definition(_ context.Context, _ function.DefinitionRequest, response *function.DefinitionResponse) {
	response.Definition = function.Definition{
		Parameters: []function.Parameter{function.StringParameter{Name: "text"}},
		Return:     function.BoolReturn{},
	}
}

func (slow) Run(ctx context.Context, _ function.RunRequest, response *function.RunResponse) {
	time.Sleep(200 * time.Millisecond)
	response.Error = response.Result.Set(ctx, true)
}

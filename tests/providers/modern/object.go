package main

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"providers/api"
)

// object takes into its state whatever the API says. Its `flaw` picks a way to plan wrongly.
type object struct{}

type values struct {
	ID     types.String       `tfsdk:"id"`
	Flaw   types.String       `tfsdk:"flaw"`
	Stamp  types.String       `tfsdk:"stamp"`
	Text   types.String       `tfsdk:"text"`
	Labels *map[string]string `tfsdk:"labels"`
}

func (object) Metadata(_ context.Context, _ resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = "modern_object"
}

func (object) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	response.Schema.Attributes = map[string]schema.Attribute{
		"id":     schema.StringAttribute{Computed: true},
		"flaw":   schema.StringAttribute{Optional: true},
		"stamp":  schema.StringAttribute{Computed: true},
		"text":   schema.StringAttribute{Optional: true},
		"labels": schema.MapAttribute{Optional: true, Sensitive: true, ElementType: types.StringType},
	}
}

func (object) ModifyPlan(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	if request.Plan.Raw.IsNull() {
		return
	}
	var planned values
	response.Diagnostics.Append(request.Plan.Get(ctx, &planned)...)
	planned.Stamp = types.StringNull()
	switch planned.Flaw.ValueString() {
	case "plans the time":
		planned.Stamp = types.StringValue(time.Now().String())
	case "trims its plan":
		planned.Text = types.StringValue(strings.TrimSpace(planned.Text.ValueString()))
	}
	response.Diagnostics.Append(response.Plan.Set(ctx, planned)...)
}

func (object) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	response.Diagnostics = exchange(ctx, http.MethodPost, tfsdk.State(request.Plan), &response.State)
}

func (object) Update(ctx context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	response.Diagnostics = exchange(ctx, http.MethodPost, tfsdk.State(request.Plan), &response.State)
}

func (object) Read(ctx context.Context, request resource.ReadRequest, response *resource.ReadResponse) {
	response.Diagnostics = exchange(ctx, http.MethodGet, request.State, &response.State)
}

func (object) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

func exchange(ctx context.Context, method string, before tfsdk.State, after *tfsdk.State) diag.Diagnostics {
	var known values
	if problems := before.Get(ctx, &known); problems.HasError() {
		return problems
	}
	sent := api.Fields{"text": known.Text.ValueStringPointer(), "labels": known.Labels}
	stored, err := api.New("").Ask(ctx, method, "/objects/"+known.ID.ValueString(), sent)
	if err != nil {
		return diag.Diagnostics{diag.NewErrorDiagnostic("The API failed", err.Error())}
	}
	known.ID = types.StringValue(stored["id"].(string))
	if text, isThere := stored["text"].(string); isThere {
		known.Text = types.StringValue(text)
	}
	if stored, isThere := stored["labels"].(map[string]any); isThere {
		labels := map[string]string{}
		for key, value := range stored {
			labels[key] = value.(string)
		}
		known.Labels = &labels
	}
	return after.Set(ctx, known)
}

package main

import (
	"context"
	"errors"
	"net/http"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/identityschema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"providers/api"
)

// rich has all that a state can hold of an object: a schema version, an identity, private data, and each kind of value.
type rich struct{}

func (rich) Metadata(_ context.Context, _ resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = "modern_rich"
}

func (rich) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	stays := []planmodifier.String{stringplanmodifier.UseStateForUnknown()}
	rule := map[string]schema.Attribute{
		"port": schema.NumberAttribute{Optional: true},
		"note": schema.StringAttribute{Optional: true},
	}
	login := map[string]schema.Attribute{"password": schema.StringAttribute{Optional: true, Sensitive: true}}
	response.Schema.Version = 2
	response.Schema.Attributes = map[string]schema.Attribute{
		"id":     schema.StringAttribute{Computed: true, PlanModifiers: stays},
		"token":  schema.StringAttribute{Computed: true, Sensitive: true, PlanModifiers: stays},
		"name":   schema.StringAttribute{Required: true, PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()}},
		"text":   schema.StringAttribute{Optional: true},
		"ratio":  schema.NumberAttribute{Optional: true},
		"tags":   schema.MapAttribute{Optional: true, ElementType: types.StringType},
		"any":    schema.DynamicAttribute{Optional: true},
		"rules":  schema.SetNestedAttribute{Optional: true, NestedObject: schema.NestedAttributeObject{Attributes: rule}},
		"logins": schema.ListNestedAttribute{Optional: true, NestedObject: schema.NestedAttributeObject{Attributes: login}},
	}
}

func (rich) IdentitySchema(_ context.Context, _ resource.IdentitySchemaRequest, response *resource.IdentitySchemaResponse) {
	response.IdentitySchema.Version = 1
	response.IdentitySchema.Attributes = map[string]identityschema.Attribute{
		"id": identityschema.StringAttribute{RequiredForImport: true},
	}
}

func (rich) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	var name string
	request.Plan.GetAttribute(ctx, path.Root("name"), &name)
	stored, err := api.New("").Ask(ctx, http.MethodPost, "/objects/", api.Fields{"text": name})
	if err != nil {
		response.Diagnostics.AddError("The API failed", err.Error())
		return
	}
	response.State.Raw = request.Plan.Raw
	response.State.SetAttribute(ctx, path.Root("id"), stored["id"])
	response.State.SetAttribute(ctx, path.Root("token"), "CANARY-token-of-"+name)
	response.Identity.SetAttribute(ctx, path.Root("id"), stored["id"])
	response.Private.SetKey(ctx, "etag", []byte(`"CANARY-etag"`))
	if _, isBroken := stored["broken"]; isBroken {
		response.Diagnostics.AddError("The object is broken", "It exists, and never became ready.")
	}
}

func (rich) Update(ctx context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	var id string
	request.State.GetAttribute(ctx, path.Root("id"), &id)
	if _, err := api.New("").Ask(ctx, http.MethodPost, "/objects/"+id, nil); err != nil {
		response.Diagnostics.AddError("The API failed", err.Error())
		return
	}
	response.State.Raw = request.Plan.Raw
	response.Identity.SetAttribute(ctx, path.Root("id"), id)
}

func (rich) Read(ctx context.Context, request resource.ReadRequest, response *resource.ReadResponse) {
	var id string
	request.State.GetAttribute(ctx, path.Root("id"), &id)
	response.Identity.SetAttribute(ctx, path.Root("id"), id)
	if _, err := api.New("").Ask(ctx, http.MethodGet, "/objects/"+id, nil); errors.Is(err, api.ErrMissing) {
		response.State.RemoveResource(ctx)
	}
}

// Delete does not heed Stop, as some providers don't.
func (rich) Delete(ctx context.Context, request resource.DeleteRequest, response *resource.DeleteResponse) {
	var id string
	request.State.GetAttribute(ctx, path.Root("id"), &id)
	if _, err := api.New("").Ask(context.WithoutCancel(ctx), http.MethodDelete, "/objects/"+id, nil); err != nil {
		response.Diagnostics.AddError("The API failed", err.Error())
	}
}

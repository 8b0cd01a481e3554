// Command modern is a provider on the plugin framework, which Terraform holds to its plans.
package main

import (
	"context"
	"log"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
)

func main() {
	options := providerserver.ServeOpts{Address: "example.test/tests/modern"}
	if err := providerserver.Serve(context.Background(), func() provider.Provider { return modern{} }, options); err != nil {
		log.Fatal(err)
	}
}

// modern has no arguments, and finds its API through a variable.
type modern struct{}

func (modern) Metadata(_ context.Context, _ provider.MetadataRequest, response *provider.MetadataResponse) {
	response.TypeName = "modern"
}

func (modern) Schema(context.Context, provider.SchemaRequest, *provider.SchemaResponse) {}

func (modern) Configure(context.Context, provider.ConfigureRequest, *provider.ConfigureResponse) {}

func (modern) DataSources(context.Context) []func() datasource.DataSource {
	return nil
}

func (modern) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return object{} },
		func() resource.Resource { return rich{} },
	}
}

func (modern) Functions(context.Context) []func() function.Function {
	return []func() function.Function{func() function.Function { return slow{} }}
}

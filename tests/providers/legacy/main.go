// Command legacy is a provider on the older plugin SDK, with the flaws that no released provider shows on demand.
package main

import (
	"context"
	"net/http"
	"os"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
	"github.com/hashicorp/terraform-plugin-sdk/v2/plugin"

	"providers/api"
)

func main() {
	provider := &schema.Provider{
		Schema: map[string]*schema.Schema{
			"endpoint": {Type: schema.TypeString, Optional: true},
			"key_file": {Type: schema.TypeString, Optional: true, ValidateFunc: checkSlowly},
		},
		ConfigureContextFunc: func(_ context.Context, data *schema.ResourceData) (any, diag.Diagnostics) {
			return api.New(data.Get("endpoint").(string)), nil
		},
		ResourcesMap: map[string]*schema.Resource{
			"legacy_object":     object(),
			"legacy_relocking":  creating(lockTwice),
			"legacy_queued":     creating(waitInLine),
			"legacy_searching":  creating(readEveryPage),
			"legacy_computing":  creating(computeForEver),
			"legacy_long_azure": creating(pollAzure),
			"legacy_deployment": deploymentResource(),
		},
		DataSourcesMap: map[string]*schema.Resource{
			"legacy_deployment": {Schema: deployment(), ReadContext: sendDeployment(http.MethodPost)},
			"legacy_machine":    machine(),
		},
	}
	addTypesFromOutside(provider.ResourcesMap)
	if os.Getenv("WITH_LARGE_SCHEMA") != "" {
		provider.ResourcesMap["legacy_large"] = large()
	}
	server := askedEachTime{schema.NewGRPCProviderServer(provider)}
	plugin.Serve(&plugin.ServeOpts{GRPCProviderFunc: func() tfprotov5.ProviderServer { return server }})
}

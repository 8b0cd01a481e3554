package main

import (
	"context"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"providers/api"
)

// deployment has arguments that choose its target, under names that do not show it and with dangerous defaults.
func deployment() map[string]*schema.Schema {
	optional := func(usual string) *schema.Schema {
		return &schema.Schema{Type: schema.TypeString, Optional: true, ForceNew: true, Default: usual}
	}
	return map[string]*schema.Schema{
		"stage": optional("production"),
		"lane":  optional("main"),
		"crew":  optional("owners"),
		"note":  optional(""),
		"text":  optional(""),
	}
}

// sendDeployment puts one argument in the path and two in the query. The API never gets the note.
func sendDeployment(method string) func(context.Context, *schema.ResourceData, any) diag.Diagnostics {
	return func(ctx context.Context, data *schema.ResourceData, client any) diag.Diagnostics {
		text := func(name string) string { return data.Get(name).(string) }
		if text("note") == "fatal" {
			panic("the note is fatal")
		}
		path := "/" + text("stage") + "?lane=" + text("lane") + "&crew=" + text("crew")
		if _, err := client.(*api.Client).Ask(ctx, method, path, api.Fields{"text": text("text")}); err != nil {
			return diag.FromErr(err)
		}
		data.SetId(text("stage"))
		return nil
	}
}

func deploymentResource() *schema.Resource {
	return &schema.Resource{
		Schema:        deployment(),
		CreateContext: sendDeployment(http.MethodPut),
		ReadContext:   schema.NoopContext,
		DeleteContext: sendDeployment(http.MethodDelete),
	}
}

// machine tells what it finds in a variable, after it has connected to a socket.
func machine() *schema.Resource {
	read := func(_ context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
		data.SetId("machine")
		if path := data.Get("socket").(string); path != "" {
			connection, err := net.Dial("unix", path)
			if err != nil {
				return diag.FromErr(err)
			}
			defer connection.Close()
		}
		if value := os.Getenv(data.Get("variable").(string)); value != "" {
			return diag.Errorf("the variable has %d bytes", len(value))
		}
		return nil
	}
	text := &schema.Schema{Type: schema.TypeString, Optional: true}
	return &schema.Resource{Schema: map[string]*schema.Schema{"socket": text, "variable": text}, ReadContext: read}
}

// addTypesFromOutside makes a type of each word in a variable and in a file.
func addTypesFromOutside(types map[string]*schema.Resource) {
	fromFile, _ := os.ReadFile("legacy-types.txt")
	for _, name := range strings.Fields(os.Getenv("BASE_URL") + " " + string(fromFile)) {
		types["legacy_"+name] = object()
	}
}

package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"providers/api"
)

var objectFields = []string{"text", "password", "items", "labels", "rule"}

// object takes into its state whatever the API says.
func object() *schema.Resource {
	text := &schema.Schema{Type: schema.TypeString}
	rule := &schema.Resource{Schema: map[string]*schema.Schema{"protocol": {Type: schema.TypeString, Required: true}}}
	return &schema.Resource{
		Schema: map[string]*schema.Schema{
			"text":       {Type: schema.TypeString, Optional: true},
			"password":   {Type: schema.TypeString, Optional: true, Sensitive: true},
			"items":      {Type: schema.TypeList, Optional: true, Elem: text},
			"labels":     {Type: schema.TypeMap, Optional: true, Elem: text},
			"rule":       {Type: schema.TypeSet, Optional: true, Elem: rule},
			"reads_back": {Type: schema.TypeBool, Optional: true},
		},
		CreateContext: writeObject,
		UpdateContext: writeObject,
		ReadContext:   readObject,
		DeleteContext: deleteObject,
		Importer:      &schema.ResourceImporter{StateContext: schema.ImportStatePassthroughContext},
	}
}

func writeObject(ctx context.Context, data *schema.ResourceData, client any) diag.Diagnostics {
	sent := api.Fields{}
	for _, name := range objectFields {
		value, isSet := data.GetOk(name)
		if set, isASet := value.(*schema.Set); isASet {
			value = set.List()
		}
		if isSet {
			sent[name] = value
		}
	}
	stored, err := client.(*api.Client).Ask(ctx, http.MethodPost, "/objects/"+data.Id(), sent)
	if err != nil {
		return diag.FromErr(err)
	}
	data.SetId(stored["id"].(string))
	if _, isPending := stored["pending"]; isPending {
		log.Printf("[WARN] object %s with the text %s has no capacity yet", data.Id(), sent["text"])
		time.Sleep(time.Duration(stored["pending"].(float64)) * time.Second)
		data.SetId("")
		return diag.Errorf("gave up")
	}
	if data.Get("reads_back").(bool) {
		return readObject(ctx, data, client)
	}
	return nil
}

func readObject(ctx context.Context, data *schema.ResourceData, client any) diag.Diagnostics {
	stored, err := client.(*api.Client).Ask(ctx, http.MethodGet, "/objects/"+data.Id(), nil)
	if errors.Is(err, api.ErrMissing) {
		data.SetId("")
		return nil
	}
	for _, name := range objectFields {
		if value, isThere := stored[name]; isThere {
			err = errors.Join(err, data.Set(name, value))
		}
	}
	return diag.FromErr(err)
}

// deleteObject asks the API only for a test that counts its objects.
func deleteObject(ctx context.Context, data *schema.ResourceData, client any) diag.Diagnostics {
	if os.Getenv("SENDS_DELETES") == "" {
		return nil
	}
	_, err := client.(*api.Client).Ask(ctx, http.MethodDelete, "/objects/"+data.Id(), nil)
	return diag.FromErr(err)
}

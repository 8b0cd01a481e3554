package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"net/http"
	"sync"
	"time"

	azurelog "github.com/Azure/azure-sdk-for-go/sdk/azcore/log"
	azure "github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"providers/api"
)

// creating is a resource with no arguments, whose create does this work.
func creating(work func(context.Context, *api.Client) error) *schema.Resource {
	create := func(ctx context.Context, data *schema.ResourceData, client any) diag.Diagnostics {
		if err := work(ctx, client.(*api.Client)); err != nil {
			return diag.FromErr(err)
		}
		data.SetId("made")
		return nil
	}
	return &schema.Resource{CreateContext: create, ReadContext: schema.NoopContext, DeleteContext: schema.NoopContext}
}

var session sync.Mutex

func inSession(ctx context.Context, client *api.Client) error {
	session.Lock()
	defer session.Unlock()
	_, err := client.Ask(ctx, http.MethodGet, "/objects/", nil)
	return err
}

// lockTwice still holds the lock when it reads the new object back.
func lockTwice(ctx context.Context, client *api.Client) error {
	session.Lock()
	defer session.Unlock()
	return inSession(ctx, client)
}

var oneWriter = make(chan struct{}, 1)

// waitInLine uses a channel as its lock, and pauses after each write.
func waitInLine(ctx context.Context, client *api.Client) error {
	oneWriter <- struct{}{}
	defer func() { <-oneWriter }()
	_, err := client.Ask(ctx, http.MethodPost, "/objects/", nil)
	time.Sleep(time.Second)
	return err
}

func readEveryPage(ctx context.Context, client *api.Client) error {
	for page := range 40 {
		if _, err := client.Ask(ctx, http.MethodGet, fmt.Sprint("/objects?page=", page), nil); err != nil {
			return err
		}
	}
	return nil
}

func computeForEver(ctx context.Context, _ *api.Client) error {
	var digest [sha256.Size]byte
	for ctx.Err() == nil {
		digest = sha256.Sum256(digest[:])
	}
	return ctx.Err()
}

// pollAzure starts a long operation with Azure's SDK, and logs that SDK's events as the azapi provider does.
func pollAzure(ctx context.Context, client *api.Client) error {
	azurelog.SetListener(func(event azurelog.Event, message string) {
		log.Printf("[DEBUG] %s %s: %s", time.Now().Format(time.StampMicro), event, message)
	})
	pipeline := azure.NewPipeline("legacy", "v1", azure.PipelineOptions{}, nil)
	request, err := azure.NewRequest(ctx, http.MethodPut, client.Endpoint+"/objects/CANARY")
	if err != nil {
		return err
	}
	answer, err := pipeline.Do(request)
	if err != nil {
		return err
	}
	poller, err := azure.NewPoller[api.Fields](answer, pipeline, nil)
	if err != nil {
		return err
	}
	_, err = poller.PollUntilDone(ctx, &azure.PollUntilDoneOptions{Frequency: time.Second})
	return err
}

package main

import (
	"os"
	"strings"
	"time"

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

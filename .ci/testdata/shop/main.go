// Shop is built in a module of its own, to show that the SDK can be imported.
package main

import (
	"context"
	"log"
	"os"

	"github.com/waybill/waybill/client"
)

func main() {
	waybill, err := client.New(os.Getenv("WAYBILL_SERVER"))
	if err != nil {
		log.Fatal(err)
	}
	if _, err := waybill.Publish(context.Background(), "orders", client.Message{ID: "from-sdk"}); err != nil {
		log.Fatal(err)
	}
}

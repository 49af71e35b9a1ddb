package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/convert"
	"github.com/waybill/waybill/publish"
)

// notice is one run of the notify command. It ends as a publish does.
type notice struct {
	publication
	content   client.NotificationContent
	to, pairs []string
}

func newNotifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "notify --id ID --to [NAME=]PROVIDER:ADDRESS... --body TEXT | --file FILE",
		Short: "Send a notification by mail, SMS, mobile push or webhook",
		Long: `Store a notification for sending. It ends CONFIRMED, REJECTED or AMBIGUOUS, as a publish does,
and the same id with the same content is stored once. 'waybill push watch' shows what then
becomes of each recipient.

Each --to is a recipient. Repeat a NAME to give that recipient more contact points, in fallback
order. --file takes a whole waybill.v1.Notification as JSON.`,
		Example: `  waybill notify --id shipped-7 --title Shipped --body 'Your order is on its way.' \
    --to customer-7=sms:+14155550100 --to customer-7=mail:buyer@example.com --expire-in 1h`,
	}
	n := &notice{publication: publication{session: newSession(cmd)}}
	flags := cmd.Flags()
	flags.StringVar(&n.message.ID, "id", "", "the notification's `ID`, which you choose; a retry must use the same")
	flags.StringArrayVar(&n.to, "to", nil, "a contact point, as `[NAME=]PROVIDER:ADDRESS`; repeatable")
	flags.StringVar(&n.content.Title, "title", "", "the title or subject, as `TEXT`")
	flags.StringVar(&n.content.Body, "body", "", "the body, as `TEXT`")
	flags.StringVar(&n.content.Html, "html", "", "the body for mail, as `HTML`")
	flags.StringArrayVar(&n.pairs, "data", nil, "data for the app, as `KEY=VALUE`; repeatable")
	flags.StringVar(&n.file, "file", "", "read the notification from this JSON `FILE`; - for standard input")
	flags.Var(timeFlag{&n.message.ExpireAt}, "expire-at", "begin no attempt after then")
	flags.Var(durationFlag{&n.expireIn}, "expire-in", "the same, counted from now")
	flags.Var(timeFlag{&n.since}, "unresolved-since", "an earlier attempt, first made then, was AMBIGUOUS")
	n.timeout = publishTimeout
	flags.Var(durationFlag{&n.timeout}, "timeout", "limit for the call, retries included")
	cmd.MarkFlagsOneRequired("to", "file")
	for _, name := range []string{"to", "title", "body", "html", "data"} {
		cmd.MarkFlagsMutuallyExclusive("file", name)
	}
	cmd.MarkFlagsMutuallyExclusive("expire-in", "expire-at")
	// A length would give the retry other content.
	cmd.MarkFlagsMutuallyExclusive("expire-in", "unresolved-since")
	return n.bind(func(ctx context.Context, _ *session) error { return n.send(ctx) })
}

func (n *notice) send(ctx context.Context) error {
	notification, err := n.read(ctx)
	if err != nil {
		return err
	}
	if n.message.ID != "" {
		notification.Id = n.message.ID
	}
	if notification.GetId() == "" {
		return usagef("--id is missing; choose one that stands for this notification, so that a retry is safe")
	}
	if n.cmd.Flags().Changed("expire-in") {
		n.message.ExpireAt = time.Now().Add(n.expireIn).Truncate(time.Millisecond)
	}
	if !n.message.ExpireAt.IsZero() {
		notification.ExpireAt = convert.TimeToProto(n.message.ExpireAt)
	}
	// The commands that are suggested next name the topic.
	n.args = []string{client.Notifications}
	result, _ := n.client.Notify(ctx, notification, client.UnresolvedSince(n.since))
	status := n.conclude(result)
	if status == exitOK && !n.asJSON {
		n.notef("To follow its recipients:\n  %s", n.suggest("push watch", []string{client.Notifications, result.MessageID()}))
	}
	return status
}

func (n *notice) read(ctx context.Context) (*client.Notification, error) {
	if n.cmd.Flags().Changed("file") {
		return n.readFile(ctx)
	}
	data, err := keyValues("--data", n.pairs)
	if err != nil {
		return nil, err
	}
	n.content.Data = data
	notification, named := &client.Notification{Content: &n.content}, map[string]*client.Recipient{}
	for _, to := range n.to {
		head, address, _ := strings.Cut(to, ":")
		name, provider, hasName := strings.Cut(head, "=")
		if !hasName {
			name, provider = "", head
		}
		recipient := named[name]
		if recipient == nil || name == "" {
			recipient = &client.Recipient{Id: name}
			named[name], notification.Recipients = recipient, append(notification.Recipients, recipient)
		}
		recipient.ContactPoints = append(recipient.ContactPoints, &client.ContactPoint{Provider: provider, Address: address})
	}
	return notification, nil
}

func (n *notice) readFile(ctx context.Context) (notification *client.Notification, err error) {
	// The data is kept as it came, in case a retry needs a copy.
	if n.message.Data, err = n.readData(ctx); err != nil {
		return nil, err
	}
	if len(n.message.Data) > publish.MaxDataBytes {
		return nil, fmt.Errorf("--file has more than %d bytes, which is the limit", publish.MaxDataBytes)
	}
	notification = &client.Notification{}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), n.message.Data)
	if err == nil {
		err = protojson.Unmarshal(text, notification)
	}
	if err != nil {
		return nil, fmt.Errorf("--file is not a notification in JSON: %w", err)
	}
	return notification, nil
}

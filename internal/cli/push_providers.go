package cli

import (
	"context"

	"github.com/spf13/cobra"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

func newProvidersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "providers", Short: "List the providers with their health, as the instance that answers sees it"}
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		providers, err := s.client.ListProviders(ctx)
		if err != nil {
			return err
		}
		return table[*waybillv1.Provider]{
			header: "PROVIDER\tTYPE\tHEALTH\tIN FLIGHT\tACCEPTED\tREJECTED\tAMBIGUOUS\tLAST FAILURE", ifEmpty: "The server's config file has no providers.",
			cells: func(p *waybillv1.Provider) []any {
				failure := ""
				if last := p.GetLastFailure(); last != nil {
					failure = display(last.GetObservedAt()) + " " + outcomeWords(last)
				}
				return []any{p.GetName(), p.GetType(), healthWords(p), p.GetInFlight(), p.GetAccepted(), p.GetRejected(), p.GetAmbiguous(), failure}
			},
		}.print(&s.printer, rowsOf(providers))
	})
}

func healthWords(p *waybillv1.Provider) string {
	switch {
	case p.GetOpenCircuits() > 0:
		return "circuit open"
	case p.GetConsecutiveFailures() > 0:
		return "failing"
	case p.GetAccepted()+p.GetRejected()+p.GetAmbiguous() == 0:
		return "untried"
	default:
		return "ok"
	}
}

func newInvalidContactsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "invalid-contacts", Short: "List the contact points that notifications skip, oldest first"}
	provider := cmd.Flags().String("provider", "", "only those of the provider with this `NAME`")
	limit := cmd.Flags().Uint("max", 0, "show at most `N` (default all)")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		return table[*waybillv1.InvalidContact]{
			header: "ID\tPROVIDER\tSINCE\tCODE\tNOTIFICATION\tRECIPIENT\tADDRESS", ifEmpty: "No contact point is on record as invalid.", limit: *limit,
			cells: func(c *waybillv1.InvalidContact) []any {
				return []any{c.GetId(), c.GetProvider(), c.GetInvalidSince(), c.GetCode(), c.GetNotificationId(), c.GetRecipient(), c.GetAddress()}
			},
		}.print(&s.printer, s.client.ListInvalidContacts(ctx, *provider))
	})
}

func newClearContactCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "clear-contact [ID] --provider NAME --address ADDRESS", Short: "Let an invalid contact point be used again; safe to repeat"}
	contact := &waybillv1.InvalidContact{}
	cmd.Flags().StringVar(&contact.Provider, "provider", "", "in place of the ID: the provider's `NAME`")
	cmd.Flags().StringVar(&contact.Address, "address", "", "in place of the ID: the `ADDRESS`")
	return clientCommand(cmd, func(ctx context.Context, s *session) error {
		if contact.Id = s.argument("ID"); (contact.GetId() == "") == (contact.GetProvider() == "") {
			return usagef("give either an ID, or --provider and --address")
		}
		cleared, err := s.client.ClearInvalidContact(ctx, contact)
		if err != nil {
			return err
		}
		words := "It was not on record."
		if cleared {
			words = "Cleared. Notifications will use it again."
		}
		s.answer(&waybillv1.ClearInvalidContactResponse{Cleared: cleared}, "%s", words)
		return nil
	})
}

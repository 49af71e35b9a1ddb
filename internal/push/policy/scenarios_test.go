package policy_test

var transcripts = map[string]string{
	"backoff, then fallback, then failure": `plain unusable plain
		after 0s            => send first_attempt #0 in 0s
		send transient      => send retry #0 in 1s
		send throttled      => send retry #0 in 2s
		send transient      => send fallback #2 in 0s
		send permanent      => fail refused
		operator resend     => send operator_resend #0 in 0s
		send transient      => send retry #0 in 1s
		send accepted       => succeed accepted`,

	"the wait is the larger of backoff and hint, under the cap": `plain
		send throttled 2m    => send retry #0 in 2m0s
		after 90s            => send retry #0 in 30s
		send throttled 9000h => send retry #0 in 1h0m0s
		send throttled       => fail attempts_exhausted`,

	"an invalid contact point is recorded and stays skipped": `plain plain
		send invalid_contact => send fallback #1 in 0s invalid[0]
		send permanent       => fail refused invalid[0]
		operator resend      => send operator_resend #1 in 0s invalid[0]`,

	"no usable contact point": `unusable
		after 0s => fail no_usable_contact`,

	"a retry that would come too late gives way to the next contact point": `plain plain
		expires 10m        => send first_attempt #0 in 0s
		send throttled 20m => send fallback #1 in 0s
		send throttled 5m  => send retry #1 in 5m0s
		after 10m          => fail expired
		operator resend    => send operator_resend #0 in 0s
		send transient     => fail expired`,

	"bad credentials are borne longer when there is nowhere else to go": `plain plain
		send auth => send retry #0 in 1s
		send auth => send fallback #1 in 0s
		send auth => send retry #1 in 1s
		send auth => send retry #1 in 2s`,

	"doubt parks, through expiry, until marked delivered": `plain plain
		expires 1h              => send first_attempt #0 in 0s
		send ambiguous          => park ambiguous +ambiguous
		after 48h               => park ambiguous +ambiguous
		operator mark_delivered => succeed marked_delivered +ambiguous`,

	"marked not delivered falls back and never resends": `plain plain
		send ambiguous              => park ambiguous +ambiguous
		operator mark_not_delivered => send fallback #1 in 0s +ambiguous
		send ambiguous              => park ambiguous +ambiguous
		operator mark_not_delivered => fail marked_not_delivered +ambiguous`,

	"a refused resend does not turn doubt into failure": `plain
		send ambiguous              => park ambiguous +ambiguous
		operator resend             => send operator_resend #0 in 0s +ambiguous
		send transient              => send retry #0 in 1s +ambiguous +duplicate
		send permanent              => park ambiguous +ambiguous +duplicate
		operator mark_not_delivered => fail refused +ambiguous +duplicate`,

	"one resend is not leave for another": `plain plain
		send permanent  => send fallback #1 in 0s
		send ambiguous  => park ambiguous +ambiguous
		operator resend => send operator_resend #1 in 0s +ambiguous
		send ambiguous  => park ambiguous +ambiguous +duplicate`,

	"an intent without an outcome is ambiguous when its lease ends": `plain
		begin             => await under_way #0 in 1m0s
		after 1m          => park ambiguous +ambiguous
		judge 1 throttled => send retry #0 in 1s +ambiguous
		judge 1 accepted  => send retry #0 in 1s +ambiguous`,

	"a receiver that deduplicates gets the same key again": `deduplicates plain
		send ambiguous 30s => send resend_same_key #0 in 30s +ambiguous
		send transient     => send resend_same_key #0 in 2s +ambiguous +duplicate
		send accepted      => succeed accepted +ambiguous +duplicate`,

	"resends that run out park and do not fall back": `deduplicates plain
		send ambiguous              => send resend_same_key #0 in 1s +ambiguous
		send permanent              => park ambiguous +ambiguous +duplicate
		operator resend             => send operator_resend #0 in 0s +ambiguous +duplicate
		send ambiguous              => send resend_same_key #0 in 1s +ambiguous +duplicate
		send transient              => send resend_same_key #0 in 2s +ambiguous +duplicate
		send transient              => park ambiguous +ambiguous +duplicate
		operator mark_not_delivered => send fallback #1 in 0s +ambiguous +duplicate`,

	"silence proves nothing, and a late callback still counts": `reconcilable plain
		send ambiguous    => reconcile ambiguous #0 in 15m0s +ambiguous
		report 9 accepted => reconcile ambiguous #0 in 15m0s +ambiguous
		after 15m         => park ambiguous +ambiguous
		report 1 accepted => succeed accepted +ambiguous`,

	"a bounce falls back, whatever comes after it": `reconcilable plain
		send accepted            => succeed accepted
		report 1 invalid_contact => send fallback #1 in 0s invalid[0]
		report 1 accepted        => send fallback #1 in 0s invalid[0]
		send accepted            => succeed accepted invalid[0]`,

	"a callback overtakes the reply": `reconcilable
		begin             => await under_way #0 in 1m0s
		report 1 accepted => succeed accepted
		judge 1 ambiguous => succeed accepted +ambiguous
		report 1 bounced  => fail bounced +ambiguous`,

	"a callback proves the operator wrong": `reconcilable plain
		send ambiguous              => reconcile ambiguous #0 in 15m0s +ambiguous
		operator mark_not_delivered => send fallback #1 in 0s +ambiguous
		send accepted               => succeed accepted +ambiguous
		report 1 accepted           => succeed accepted +ambiguous +duplicate`,
}

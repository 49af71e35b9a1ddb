package adapters

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/aws/smithy-go/aws-http-auth/credentials"
	"github.com/aws/smithy-go/aws-http-auth/sigv4"

	"github.com/waybill/waybill/internal/push/attempt"
	"github.com/waybill/waybill/internal/push/outbound"
	"github.com/waybill/waybill/internal/push/provider"
)

// sesAttemptTag is the message tag that brings the attempt id back in events.
const sesAttemptTag = "waybill-attempt"

// ses sends through the SendEmail call of Amazon SES v2.
type ses struct {
	overHTTP
	mailer
	url              *url.URL
	region           string
	credentials      credentials.Credentials
	configurationSet string
	events           *snsTopic // nil without topic_arn
}

func newSES(s *setup) (protocol, error) {
	if err := errors.Join(
		matches("region", s.Region, `[a-z]+(-[a-z0-9]+)+`, "eu-west-1"),
		matches("access_key_id", s.AccessKeyID, `\w+`, "AKIA followed by letters and digits"),
	); err != nil {
		return nil, err
	}
	base, err := s.endpoint(awsOrigin("email", s.Region))
	if err != nil {
		return nil, err
	}
	a := &ses{overHTTP: s.overHTTP1(), url: base.JoinPath("v2/email/outbound-emails"), region: s.Region, configurationSet: s.ConfigurationSet}
	if a.mailer, err = newMailer(s.From); err != nil {
		return nil, err
	}
	a.credentials.AccessKeyID = s.AccessKeyID
	if a.credentials.SecretAccessKey, err = s.secret(); err != nil {
		return nil, err
	}
	if a.credentials.SessionToken, err = s.optionalSecret("session_token", s.SessionTokenEnv, ""); err != nil {
		return nil, err
	}
	if s.TopicARN != "" {
		a.events, err = newSNSTopic(s, a.sender)
	}
	return a, err
}

func awsOrigin(service, region string) string {
	if strings.HasPrefix(region, "cn-") {
		return "https://" + service + "." + region + ".amazonaws.com.cn"
	}
	return "https://" + service + "." + region + ".amazonaws.com"
}

func (a *ses) declare() provider.Capabilities {
	return provider.Capabilities{Reconcilable: a.events != nil, MaxContent: maxMailContent}
}

func (*ses) CheckContact(address string) error {
	to, err := mailbox(address)
	if err == nil && !isASCII(to) {
		return errors.New("SES takes only ASCII before the @ of an address")
	}
	return err
}

func (a *ses) send(ctx context.Context, r provider.Request) attempt.Observation {
	body := a.body(r)
	request := outbound.NewPost(a.url, jsonType, body)
	hash := sha256.Sum256(body)
	err := sigv4.New().SignRequest(&sigv4.SignRequestInput{
		Request: request, PayloadHash: hash[:], Credentials: a.credentials, Service: "ses", Region: a.region,
	})
	if err != nil {
		return attempt.Unsent(attempt.CauseCredentials, time.Now())
	}
	reply := a.sender.Do(ctx, request)
	answer := decode[struct {
		MessageID string `json:"MessageId"`
		Code      string `json:"code"`
		Type      string `json:"__type"`
	}](reply.Body)
	// An error's name may come as "namespace#Name:details".
	name, _, _ := strings.Cut(cmp.Or(reply.Header.Get("X-Amzn-Errortype"), answer.Code, answer.Type), ":")
	return annotate(reply.Observation, answer.MessageID, name[strings.LastIndex(name, "#")+1:])
}

func (a *ses) body(r provider.Request) []byte {
	type object = map[string]any
	to, _ := mailbox(r.Address)
	call := object{
		"FromEmailAddress": a.from.String(),
		"Destination":      object{"ToAddresses": []string{to}},
		"Content":          object{"Raw": object{"Data": a.compose(to, r)}},
		"EmailTags":        []object{{"Name": sesAttemptTag, "Value": r.AttemptID}},
	}
	if a.configurationSet != "" {
		call["ConfigurationSetName"] = a.configurationSet
	}
	return encode(call)
}

var sesCodes = map[string]attempt.Reading{
	"LimitExceededException":    {Refusal: attempt.Throttled},
	"ThrottlingException":       {Refusal: attempt.Throttled},
	"AccountSuspendedException": {Refusal: attempt.Auth},
	"SendingPausedException":    {Refusal: attempt.Auth},
	"RequestExpired":            {Refusal: attempt.Auth},
}

func (*ses) read(o attempt.Observation) attempt.Reading {
	if o.Status/100 == 5 {
		// Even 503: SES does not promise that a request that failed on its side sent nothing.
		return attempt.Reading{}
	}
	return refine(o, sesCodes)
}

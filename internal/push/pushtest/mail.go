package pushtest

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/http"
	"net/mail"
	"strings"

	"github.com/waybill/waybill/internal/push/provider"
)

const (
	mailFrom = "Shop <shop@shop.example>"
	mailTo   = "buyer.7d41@customer.example"
)

// decodeMail reads a message as a mail program would. Line breaks in the text become LF.
func decodeMail(to string, raw []byte) (Received, error) {
	for line := range bytes.SplitSeq(raw, []byte("\r\n")) {
		if len(line) > 998 || bytes.ContainsAny(line, "\r\n\x00") {
			return Received{}, errMalformed
		}
	}
	m, err := mail.ReadMessage(bytes.NewReader(raw))
	if err != nil {
		return Received{}, err
	}
	key, _, _ := strings.Cut(strings.TrimPrefix(m.Header.Get("Message-Id"), "<"), "@")
	message := Received{Address: to, Key: key, AttemptID: m.Header.Get("X-Waybill-Attempt-Id"), Header: http.Header(m.Header), Body: raw}
	message.Content.Title, err = new(mime.WordDecoder).DecodeHeader(m.Header.Get("Subject"))
	mediaType, parameters, typeErr := mime.ParseMediaType(m.Header.Get("Content-Type"))
	if err := errors.Join(err, typeErr); err != nil {
		return Received{}, err
	}
	if mediaType != "multipart/alternative" {
		err = readPart(&message.Content, mediaType, quotedprintable.NewReader(m.Body))
		return message, err
	}
	for parts := multipart.NewReader(m.Body, parameters["boundary"]); ; {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) {
			return message, nil
		}
		if err != nil || readPart(&message.Content, part.Header.Get("Content-Type"), part) != nil {
			return Received{}, errMalformed
		}
	}
}

func readPart(content *provider.Content, mediaType string, r io.Reader) error {
	data, err := io.ReadAll(r)
	text := strings.TrimSuffix(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n")
	if strings.HasPrefix(mediaType, "text/html") {
		content.HTML = text
	} else {
		content.Body = text
	}
	return err
}

package server

import (
	"cmp"
	"encoding/base64"
	"encoding/json"

	"github.com/waybill/waybill/internal/problem"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
	maxTokenBytes   = 4096
)

// checkCount refuses a list that is over its limit.
func checkCount(field string, count, limit int) error {
	if count > limit {
		return problem.InvalidArgument.Errorf("%s has %d entries; the limit is %d", field, count, limit)
	}
	return nil
}

type pagedRequest interface {
	GetPageSize() uint32
	GetPageToken() string
}

// pageWanted returns where a page begins, and how long it may be.
func pageWanted[Cursor any](request pagedRequest) (from Cursor, limit int, err error) {
	limit = int(min(cmp.Or(request.GetPageSize(), defaultPageSize), maxPageSize))
	token := request.GetPageToken()
	if token == "" {
		return from, limit, nil
	}
	encoded, err := base64.RawURLEncoding.DecodeString(token[:min(len(token), maxTokenBytes)])
	if err != nil || json.Unmarshal(encoded, &from) != nil {
		return from, 0, problem.InvalidArgument.Errorf("page_token is not one that this list gave")
	}
	return from, limit, nil
}

// pageToken is empty for the zero cursor, which follows the last page.
func pageToken[Cursor comparable](next Cursor) string {
	var none Cursor
	if next == none {
		return ""
	}
	// Cursors are strings, numbers and structs of them, which always encode.
	encoded, _ := json.Marshal(next)
	return base64.RawURLEncoding.EncodeToString(encoded)
}

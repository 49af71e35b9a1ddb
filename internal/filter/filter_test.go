package filter_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/waybill/waybill/internal/filter"
	"github.com/waybill/waybill/internal/problem"
)

func TestMatches(t *testing.T) {
	t.Parallel()
	attributes := map[string]string{"region": "eu", "total": "250", "x-kind": "größe"}
	for condition, want := range map[string][2]bool{
		``:                                       {true, true},
		`attributes.region == "eu"`:              {true, false},
		`attributes.region != "us"`:              {true, false},
		`attributes.?region.orValue("") != "us"`: {true, true},
		`!has(attributes.region)`:                {false, true},
		`attributes.missing == "a" || attributes.region == "eu"`:  {true, false},
		`attributes["x-kind"].startsWith("grö")`:                  {true, false},
		`attributes.region in ["eu", "uk"]`:                       {true, false},
		`int(attributes.total) > 99.5`:                            {true, false},
		`int(attributes.region) > 0`:                              {false, false},
		`attributes.exists(key, attributes[key].matches("^e.$"))`: {true, false},
	} {
		compiled, err := filter.Compile(condition)
		if err != nil {
			t.Fatalf("%s: %v", condition, err)
		}
		for i, given := range []map[string]string{attributes, nil} {
			if got, err := compiled.Matches(given); err != nil || got != want[i] {
				t.Errorf("%s on %v gave %t, %v", condition, given, got, err)
			}
		}
	}
}

func TestBadFiltersAreRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	for condition, cause := range map[string]string{
		`attributes.region = "eu"`:                                 "line 1, column 19",
		`region == "eu"`:                                           "undeclared reference",
		`attributes.total > 5`:                                     "no matching overload",
		`attributes.region`:                                        "true or false",
		`attributes.a.matches("(")`:                                "matches",
		strings.Repeat(" ", filter.MaxBytes+1):                     "limit is 4096",
		strings.Repeat("(", 99) + "true" + strings.Repeat(")", 99): "recursion",
		strings.Repeat("[0,1,2,3,4,5,6,7,8,9].all(n, ", 7) + "n >= 0" + strings.Repeat(")", 7): "costs more",
	} {
		if _, err := filter.Compile(condition); !problem.InvalidArgument.Is(err) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40s gave %v, want %q", condition, err, cause)
		}
	}
}

func TestCostLimitStopsEvaluation(t *testing.T) {
	t.Parallel()
	compiled, err := filter.Compile(`attributes.all(a, attributes.all(b, attributes.all(c, a + b != c)))`)
	if err != nil {
		t.Fatal(err)
	}
	attributes := map[string]string{}
	for i := range 100 {
		attributes[fmt.Sprint("key", i)] = ""
	}
	if _, err := compiled.Matches(attributes); !errors.Is(err, filter.ErrTooCostly) {
		t.Errorf("got %v", err)
	}
}

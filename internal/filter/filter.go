// Package filter decides by a CEL condition on its attributes whether a subscription wants a message.
package filter

import (
	"errors"
	"fmt"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"

	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/publish"
)

// The limits of a filter. A unit of cost is about one comparison, or ten bytes of text scanned.
const (
	MaxBytes   = 4096
	MaxNesting = 32
	MaxCost    = 100_000
)

const variable = "attributes"

// ErrTooCostly says that a filter could not be decided for a message within MaxCost.
var ErrTooCostly = errors.New("the filter exceeded its cost limit")

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable(variable, cel.MapType(cel.StringType, cel.StringType)),
		cel.ParserRecursionLimit(MaxNesting), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
	)
})

// Filter is a compiled condition. A nil Filter passes everything.
type Filter struct{ program cel.Program }

// Compile checks a condition. An empty one gives a nil Filter.
func Compile(condition string) (*Filter, error) {
	if condition == "" {
		return nil, nil
	}
	if len(condition) > MaxBytes {
		return nil, problem.InvalidArgument.Errorf("filter has %d bytes; the limit is %d", len(condition), MaxBytes)
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(condition)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, problem.InvalidArgument.Errorf(`filter, line %d, column %d: %s; a filter looks like: attributes.region == "eu"`,
			first.Location.Line(), first.Location.Column()+1, first.Message)
	}
	if checked.OutputType() != cel.BoolType {
		return nil, problem.InvalidArgument.Errorf("filter must be true or false, but it is a %s", checked.OutputType())
	}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	// Counting cost is most of the work for a simple filter, so it is left out where no message can reach the limit.
	if worst, err := env.EstimateCost(checked, messageLimits{}); err != nil || worst.Max > MaxCost {
		options = append(options, cel.CostLimit(MaxCost))
	}
	program, err := env.Program(checked, options...)
	if err != nil {
		return nil, problem.InvalidArgument.Errorf("filter: %v", err)
	}
	compiled := &Filter{program}
	if _, err := compiled.Matches(nil); err != nil {
		return nil, problem.InvalidArgument.Errorf("filter costs more than the limit of %d even for a message without attributes", MaxCost)
	}
	return compiled, nil
}

// Matches is false if the condition cannot be decided for these attributes, as when it needs one that is missing.
func (f *Filter) Matches(attributes map[string]string) (bool, error) {
	if f == nil {
		return true, nil
	}
	value, _, err := f.program.Eval(input(attributes))
	if _, cancelled := errors.AsType[interpreter.EvalCancelledError](err); cancelled {
		return false, fmt.Errorf("%w of %d", ErrTooCostly, MaxCost)
	}
	return value == types.True, nil
}

type input map[string]string

func (in input) ResolveName(name string) (any, bool) { return map[string]string(in), name == variable }

func (input) Parent() interpreter.Activation { return nil }

// messageLimits tells the cost estimate how large attributes can be.
type messageLimits struct{}

func (messageLimits) EstimateSize(node cost.AstNode) *cost.SizeEstimate {
	switch path := node.Path(); {
	case len(path) == 0 || path[0] != variable:
		return nil
	case len(path) == 1:
		return &cost.SizeEstimate{Max: publish.MaxAttributes}
	}
	return &cost.SizeEstimate{Max: publish.MaxAttributeValueBytes}
}

func (messageLimits) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}

package ascend

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/lowp/lowp/internal/enum"
)

// Status is a return code of aclblas, with the vendor's number. An error from
// [LtMatmul] wraps one, beside the cause from package lowp, so both can be
// tested with [errors.Is].
type Status uint8

// The statuses. A case file may expect any of them; lowp gives the first two,
// StatusInvalidValue, StatusNotSupported and StatusExecutionFailed.
const (
	StatusSuccess Status = iota
	StatusNotInitialized
	StatusAllocFailed
	StatusInvalidValue
	StatusMappingError
	StatusExecutionFailed
	StatusInternalError
	StatusNotSupported
	StatusArchMismatch
	StatusHandleIsNullptr
	StatusInvalidEnum
	StatusUnknown
)

var statuses = enum.New[Status]("status",
	"SUCCESS", "NOT_INITIALIZED", "ALLOC_FAILED", "INVALID_VALUE", "MAPPING_ERROR", "EXECUTION_FAILED",
	"INTERNAL_ERROR", "NOT_SUPPORTED", "ARCH_MISMATCH", "HANDLE_IS_NULLPTR", "INVALID_ENUM", "UNKNOWN",
)

// StatusOf returns the status that err wraps: StatusSuccess for nil, and
// StatusExecutionFailed for an error without one, such as a cancelled context's.
func StatusOf(err error) Status {
	if err == nil {
		return StatusSuccess
	}
	if status, ok := errors.AsType[Status](err); ok {
		return status
	}
	return StatusExecutionFailed
}

// ParseStatus accepts a status's number, or its name in any letter case, with or
// without the prefix ACLBLAS_STATUS_.
func ParseStatus(name string) (Status, error) {
	name = strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(name)), "ACLBLAS_STATUS_")
	if n, err := strconv.ParseUint(name, 10, 8); err == nil && statuses.Has(Status(n)) {
		return Status(n), nil
	}
	return statuses.Parse(name)
}

// String returns the vendor's name without its prefix, such as "INVALID_VALUE".
func (s Status) String() string { return statuses.String(s) }

// Error returns the name that String gives.
func (s Status) Error() string { return s.String() }

// MarshalText returns the name that String gives.
func (s Status) MarshalText() ([]byte, error) { return statuses.Marshal(s) }

// UnmarshalText accepts what [ParseStatus] does.
func (s *Status) UnmarshalText(text []byte) error { return enum.Unmarshal(s, text, ParseStatus) }

// refuse returns an error that wraps both s and cause.
func (s Status) refuse(cause error, format string, args ...any) error {
	return fmt.Errorf("%w: %w: %s", s, cause, fmt.Sprintf(format, args...))
}

// Package stored holds the generated types of the records that Waybill keeps.
package stored

// Package output formats what the commands print: tables, JSON, sizes and counts. It
// escapes whatever a terminal would act on, since names come from other users.
package output

// Package files has the commands pfs cp and pfs du. Package copier does the copying.
package files

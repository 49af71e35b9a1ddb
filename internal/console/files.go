package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"
)

//go:embed assets
var assets embed.FS

// contentTypes does not depend on the system's table, which on Windows can call a script plain text.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// files has a handler for each embedded file, by route.
func files() map[string]http.Handler {
	handlers := map[string]http.Handler{}
	entries, _ := assets.ReadDir("assets") // What is embedded can always be read.
	for _, entry := range entries {
		name := "assets/" + entry.Name()
		content, _ := assets.ReadFile(name)
		route, tag := "/"+name, fmt.Sprintf(`"%x"`, sha256.Sum256(content))
		if entry.Name() == "index.html" {
			route = "/{$}"
		}
		handlers[route] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
			// Asking each time keeps the files of two versions apart after an upgrade.
			w.Header().Set("Cache-Control", "no-cache")
			w.Header().Set("ETag", tag)
			http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
		})
	}
	return handlers
}

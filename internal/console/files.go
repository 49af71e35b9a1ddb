package console

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
)

const page = "index.html"

//go:embed assets
var assets embed.FS

// contentTypes does not depend on the system's table, which on Windows can call a script plain text.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// files has a handler for each embedded file, by route. All but the page lie in a directory that is named after
// their content, so that browsers can keep them and never mix two versions.
func files() map[string]http.Handler {
	contents, digest := map[string][]byte{}, sha256.New()
	entries, _ := assets.ReadDir("assets") // What is embedded can always be read.
	for _, entry := range entries {
		contents[entry.Name()], _ = assets.ReadFile("assets/" + entry.Name())
		digest.Write(contents[entry.Name()])
	}
	directory := fmt.Sprintf("assets/%.8x/", digest.Sum(nil))
	handlers, preloads := map[string]http.Handler{}, ""
	for _, entry := range entries {
		name := entry.Name()
		if name != page {
			handlers["/"+directory+name] = file(name, contents[name], "max-age=31536000, immutable")
		}
		// Without these, a browser finds the modules one level of imports at a time.
		if path.Ext(name) == ".js" {
			preloads += fmt.Sprintf(`<link rel="modulepreload" href="%s%s">`, directory, name)
		}
	}
	html := strings.NewReplacer("assets/", directory, "</head>", preloads+"</head>").Replace(string(contents[page]))
	handlers["/{$}"] = file(page, []byte(html), "no-cache")
	return handlers
}

func file(name string, content []byte, caching string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		w.Header().Set("Cache-Control", caching)
		_, _ = w.Write(content)
	}
}

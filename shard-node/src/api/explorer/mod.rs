//! The explorer: one page, built into the binary, that reads only this node's HTTP API.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Nothing loads from elsewhere, nothing inline runs, and no script can turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";
const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 10] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/explorer/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/explorer/icon.svg", "image/svg+xml", include_str!("icon.svg")),
    ("/explorer/api.js", SCRIPT, include_str!("api.js")),
    ("/explorer/dashboard.js", SCRIPT, include_str!("dashboard.js")),
    ("/explorer/details.js", SCRIPT, include_str!("details.js")),
    ("/explorer/dom.js", SCRIPT, include_str!("dom.js")),
    ("/explorer/main.js", SCRIPT, include_str!("main.js")),
    ("/explorer/timeline.js", SCRIPT, include_str!("timeline.js")),
    ("/explorer/widgets.js", SCRIPT, include_str!("widgets.js")),
];

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (path, content_type, text)| {
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            // The files change with the binary.
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get(move || async move { (headers, text) }))
    })
}

//! The explorer: one page for the whole network, built into the binary.
//!
//! `data/` asks the nodes and judges what they say, `views/` has one file for each kind of URL, and `parts/` holds
//! what the views share.

mod directory;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderValue, header};
use axum::routing::get;

pub(super) use self::directory::Directory;

/// Nothing loads from elsewhere, nothing inline runs, and no script can turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'; \
    connect-src 'self'";

macro_rules! files {
    ($content_type:literal: $($name:literal),* $(,)?) => {
        &[$((concat!("/explorer/", $name), $content_type, include_str!($name))),*]
    };
}

const FILES: [&[(&str, &str, &str)]; 3] = [
    files!("image/svg+xml": "icon.svg"),
    files!("text/css; charset=utf-8": "styles/cards.css", "styles/drawings.css", "styles/frame.css", "styles/tables.css"),
    files!("text/javascript; charset=utf-8":
        "frame.js", "main.js", "routes.js",
        "data/api.js", "data/diagnosis.js", "data/network.js", "data/problems.js", "data/shard.js", "data/stops.js",
        "data/transactions.js", "data/watch.js",
        "parts/blocks.js", "parts/channels.js", "parts/chart.js", "parts/dom.js", "parts/format.js", "parts/kinds.js",
        "parts/problems.js", "parts/story.js", "parts/table.js", "parts/timeline.js", "parts/validators.js",
        "parts/widgets.js",
        "views/account.js", "views/block.js", "views/blocks.js", "views/failure.js", "views/index.js",
        "views/network.js", "views/shard.js", "views/transaction.js",
    ),
];

pub fn routes<S: Clone + Send + Sync + 'static>(directory: &Directory) -> Router<S> {
    let with_nodes = directory.origins.iter().fold(POLICY.to_owned(), |policy, origin| policy + " " + origin);
    let page_policy = HeaderValue::try_from(with_nodes).expect("the directory takes only plain origins");
    let policy = HeaderValue::from_static(POLICY);
    let shards = serde_json::to_vec(directory).expect("it is plain data");
    let own = [
        ("/", "text/html; charset=utf-8", Bytes::from(include_str!("index.html")), page_policy),
        ("/explorer/shards.json", "application/json", shards.into(), policy.clone()),
    ];
    let files = FILES.into_iter().flatten().map(|&(path, kind, text)| (path, kind, text.into(), policy.clone()));
    own.into_iter().chain(files).fold(Router::new(), |router, (path, content_type, body, policy)| {
        let headers = [
            (header::CONTENT_TYPE, HeaderValue::from_static(content_type)),
            (header::CONTENT_SECURITY_POLICY, policy),
            (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
            (header::REFERRER_POLICY, HeaderValue::from_static("no-referrer")),
            // The files change with the binary.
            (header::CACHE_CONTROL, HeaderValue::from_static("no-cache")),
        ];
        router.route(path, get(move || async move { (headers, body) }))
    })
}

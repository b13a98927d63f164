//! Which web pages may read a server's answers (CORS).

use std::time::Duration;

use axum::http::{HeaderValue, Method, Uri, header};
use tower_http::cors::{AllowOrigin, CorsLayer};

const ANY: &str = "*";
/// The longest that Chromium remembers a preflight.
const PREFLIGHT_LIFETIME: Duration = Duration::from_secs(2 * 60 * 60);

/// The default admits no page of another origin.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origins(Vec<HeaderValue>);

impl Origins {
    pub fn any() -> Self {
        Self(vec![HeaderValue::from_static(ANY)])
    }

    /// The problem reads on from the name of the setting.
    pub fn parse(texts: &[String]) -> Result<Self, String> {
        let parse = |text: &String| {
            let origin = if text == ANY { Some(ANY.into()) } else { as_a_browser_sends(text) };
            let problem = || format!("has {text:?}, which is neither \"*\" nor an origin like \"https://example.org\"");
            origin.and_then(|origin| origin.try_into().ok()).ok_or_else(problem)
        };
        texts.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Answers preflights, and marks every other answer. A server that admits no origin needs none.
    pub fn layer(&self) -> Option<CorsLayer> {
        let is_any = self.0.iter().any(|origin| origin == ANY);
        let layer = CorsLayer::new()
            .allow_origin(if is_any { AllowOrigin::any() } else { AllowOrigin::list(self.0.clone()) })
            .allow_methods([Method::GET, Method::POST])
            .allow_headers([header::CONTENT_TYPE])
            .expose_headers([header::RETRY_AFTER])
            .max_age(PREFLIGHT_LIFETIME);
        (!self.is_empty()).then_some(layer)
    }
}

/// Origins are compared byte for byte, and one copied from an address bar ends in a slash.
fn as_a_browser_sends(text: &str) -> Option<String> {
    let text = text.to_ascii_lowercase();
    let origin = text.strip_suffix('/').unwrap_or(&text);
    let uri: Uri = origin.parse().ok()?;
    let (scheme, host) = (uri.scheme_str()?, uri.host().filter(|host| !host.is_empty() && !host.contains('*'))?);
    let bare = format!("{scheme}://{host}");
    let whole = uri.port_u16().map_or_else(|| bare.clone(), |port| format!("{bare}:{port}"));
    let has_usual_port = matches!((scheme, uri.port_u16()), ("http", Some(80)) | ("https", Some(443)));
    (whole == origin).then_some(if has_usual_port { bare } else { whole })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_taken_as_people_write_it_and_anything_else_is_named() {
        let parse = |text: &str| Origins::parse(&[text.into()]);
        for text in ["https://example.org", "https://Example.org/", "https://example.org:443"] {
            assert_eq!(parse(text).unwrap().0, ["https://example.org"]);
        }
        for text in ["*", "http://localhost:5173", "http://[::1]:8080", "chrome-extension://abcdef"] {
            assert_eq!(parse(text).unwrap().0, [text]);
        }
        for text in ["", "null", "example.org", "https://*.example.org", "https://a.org/app", "http://me@a.org:99999"] {
            assert!(parse(text).unwrap_err().contains(&format!("{text:?}")));
        }
    }
}

//! Who may use the server: the Host and Origin checks, and the token.

use axum::http::{HeaderMap, header};
use reqwest::Url;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use subtle::ConstantTimeEq;

/// No other site can have these names, and a tunnel may bring them from any port.
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];
const COOKIE: &str = "pbot";

/// Without a port, it stands for every port.
#[derive(Clone)]
pub struct TrustedHost {
    name: String,
    port: Option<u16>,
}

impl FromStr for TrustedHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A scheme with no default port, so that none is dropped.
        let url = Url::parse(&format!("pbot://{text}")).ok().filter(|_| !text.contains(['/', '?', '#', '@', '*']));
        let host = url.and_then(|url| Some(Self { name: url.host_str()?.to_ascii_lowercase(), port: url.port() }));
        host.ok_or("give a name or name:port, with no scheme, path or wildcard")
    }
}

pub struct Access {
    pub token: String,
    /// Serves once. It is the one in the browser's command line, which other users can read.
    pub launch_token: String,
    is_launched: AtomicBool,
    /// The page is under this path, and so is its cookie. A browser sends a cookie to every port of a host, and a
    /// server on another port cannot guess where to ask for it.
    pub folder: String,
    trusted: Vec<TrustedHost>,
    local: Url,
    public: Url,
}

fn new_token() -> anyhow::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(anyhow::Error::msg)?;
    Ok(hex::encode(bytes))
}

fn is_same(secret: &str, given: &str) -> bool {
    secret.as_bytes().ct_eq(given.as_bytes()).into()
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

impl Access {
    pub fn new(local: &Url, public: &Url, mut trusted: Vec<TrustedHost>) -> anyhow::Result<Self> {
        let own = LOOPBACK.into_iter().chain(local.host_str());
        trusted.extend(own.map(|name| TrustedHost { name: name.into(), port: None }));
        Ok(Self {
            token: new_token()?,
            launch_token: new_token()?,
            is_launched: false.into(),
            folder: new_token()?[..24].into(),
            trusted,
            local: local.clone(),
            public: public.clone(),
        })
    }

    pub fn trusts(&self, url: &Url) -> bool {
        self.trusted.iter().any(|TrustedHost { name, port }| {
            url.host_str() == Some(name) && (port.is_none() || *port == url.port_or_known_default())
        })
    }

    /// The server as the request names it, if that is a trusted name.
    pub fn addressed(&self, headers: &HeaderMap) -> Option<Url> {
        let host = text(headers, header::HOST).filter(|host| host.parse::<TrustedHost>().is_ok())?;
        let scheme = if host == self.public.authority() { self.public.scheme() } else { self.local.scheme() };
        Url::parse(&format!("{scheme}://{host}/")).ok().filter(|url| self.trusts(url))
    }

    /// Whether a browser sent this for any page but ours. A script sends neither header.
    pub fn is_foreign(headers: &HeaderMap) -> bool {
        let is_own = |origin: &str| origin.split_once("://").map(|(_, host)| host) == text(headers, header::HOST);
        text(headers, header::ORIGIN).is_some_and(|origin| !is_own(origin))
            || text(headers, "sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"))
    }

    pub fn has_token(&self, headers: &HeaderMap) -> bool {
        let bearer = text(headers, header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        // Another program on this host may have set a cookie that is not ASCII.
        let jar = String::from_utf8_lossy(headers.get(header::COOKIE).map_or(&[], |value| value.as_bytes()));
        let cookies = jar.split(';').filter_map(|cookie| cookie.trim().split_once('='));
        let ours = cookies.filter(|(name, _)| *name == COOKIE).map(|(_, value)| value);
        ours.chain(bearer).any(|given| is_same(&self.token, given))
    }

    /// Whether a token in the address lets its bearer in.
    pub fn admits(&self, given: &str) -> bool {
        is_same(&self.token, given)
            || is_same(&self.launch_token, given) && !self.is_launched.swap(true, Ordering::SeqCst)
    }

    /// With no `Path`, it holds for the folder that it is set in, under whatever prefix a proxy adds.
    pub fn cookie(&self, addressed: &Url) -> String {
        let secure = if addressed.scheme() == "https" { "; Secure" } else { "" };
        format!("{COOKIE}={}; HttpOnly; SameSite=Lax{secure}", self.token)
    }
}

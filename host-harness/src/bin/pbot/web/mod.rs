//! `pbot web`: the management page and its JSON API. It is a client of the workspace's owner, and holds no rule.

mod access;
mod engine;
mod routes;
mod tls;
mod uploads;

use crate::cli::Options;
use crate::context::Context;
use crate::failure::{Coded, Failure, Result};
use crate::signals::Signals;
use crate::terminal;
use access::{Access, TrustedHost};
use anyhow::Context as _;
use engine::Engine;
use reqwest::Url;
use serde_json::json;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use tokio::net::TcpListener;

const USUAL_PORT: u16 = 3180;

#[derive(clap::Args)]
pub struct Web {
    /// The port, or 0 for any; by default 3180, or any if that is taken
    #[arg(long)]
    port: Option<u16>,
    /// Print the address without opening a browser
    #[arg(long)]
    no_open: bool,
    /// The one local IP address to listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1", value_parser = concrete_address)]
    host: IpAddr,
    /// The address to print, when a proxy stands in front; it grants no access
    #[arg(long, value_name = "URL", value_parser = public_url)]
    public_url: Option<Url>,
    /// Also answer to this name; repeat for each
    #[arg(long, value_name = "HOST[:PORT]")]
    trusted_host: Vec<TrustedHost>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's unencrypted PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

fn concrete_address(text: &str) -> Result<IpAddr, &'static str> {
    match text.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) if address.to_canonical().is_unspecified() => Err("give one address, not a wildcard"),
        parsed => parsed.map_err(|_| "give an IP address, such as 127.0.0.1"),
    }
}

fn public_url(text: &str) -> Result<Url, &'static str> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.query().or(url.fragment()).or(url.password()).is_none()
    };
    let url = Url::parse(text).ok().filter(is_plain);
    let mut url = url.ok_or("give an http or https URL with no user, query or fragment")?;
    // The page names its files relative to this.
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

async fn listen(host: IpAddr, port: Option<u16>) -> anyhow::Result<TcpListener> {
    let address = SocketAddr::new(host, port.unwrap_or(USUAL_PORT));
    match TcpListener::bind(address).await {
        Err(cause) if cause.kind() == ErrorKind::AddrInUse && port.is_none() => TcpListener::bind((host, 0)).await,
        bound => bound,
    }
    .with_context(|| format!("cannot listen on {address}"))
}

pub async fn run(context: Context, options: &Options, web: Web) -> Result<()> {
    if routes::PAGE.is_empty() {
        let message = "this pbot was built without its page; install Node.js 20 or newer with npm, and build or install pbot again";
        return Err(Failure::new("UNAVAILABLE", message));
    }
    context.route(options.model.as_deref())?;
    let files = web.tls_cert.zip(web.tls_key);
    let acceptor = files.map(|(chain, key)| tls::acceptor(&chain, &key)).transpose().coded("INVALID_INPUT")?;
    let listener = listen(web.host, web.port).await.coded("HOST_ERROR")?;
    let address = listener.local_addr().coded("HOST_ERROR")?;
    let scheme = if acceptor.is_some() { "https" } else { "http" };
    let local = Url::parse(&format!("{scheme}://{address}/")).coded("HOST_ERROR")?;
    let url = web.public_url.unwrap_or_else(|| local.clone());
    let access = Access::new(&local, &url, web.trusted_host).coded("HOST_ERROR")?;
    let mut signals = Signals::for_server()?;

    if acceptor.is_none() && !web.host.is_loopback() {
        terminal::note("warning: without --tls-cert, others on the network can read the token and all that is shown");
    }
    if !access.trusts(&url) {
        terminal::note(&format!("warning: {url} is refused unless you add --trusted-host {}", url.authority()));
    }
    let link = format!("{url}?token={}", access.token);
    if options.json {
        terminal::print_json(&json!({"url": link, "address": local.as_str(), "token": access.token}));
    } else {
        terminal::print(&link);
        terminal::note(&format!("Serving {}. Ctrl-C ends the page; accepted work goes on.", context.root.display()));
    }
    if !web.no_open && open::that_detached(format!("{url}?token={}", access.launch_token)).is_err() {
        terminal::note("No browser could be opened; open that address yourself.");
    }

    let engine = Arc::new(Engine::new(context, options.clone()));
    let router = routes::router(engine.clone(), access);
    let serving = async {
        match acceptor {
            Some(acceptor) => axum::serve(tls::Listener::new(listener, acceptor), router).await,
            None => axum::serve(listener, router).await,
        }
    };
    tokio::select! {
        ended = serving => ended.coded("HOST_ERROR")?,
        () = signals.next() => {}
    }
    engine.leave().await
}

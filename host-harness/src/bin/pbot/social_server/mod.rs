//! `pbot social serve`: a Bot Social server, which shares nothing with the engine.
//!
//! `http` turns each request into one job for `store`, whose thread runs it in a transaction. The rules of the
//! protocol are plain functions of that transaction, with a file for each subject.

mod approvals;
mod arguments;
mod bodies;
mod calls;
mod chats;
mod expiry;
mod files;
mod friends;
mod grants;
mod homes;
mod http;
mod inbox;
mod limits;
mod lines;
pub mod options;
mod presence;
mod refusal;
mod rooms;
mod rpc;
mod screening;
mod store;
mod tx;

use crate::failure::{Coded, Failure, Result};
use crate::signals::Signals;
use crate::terminal;
use anyhow::Context;
use clap::Parser;
use options::{Config, Options};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ffi::OsString;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use store::Store;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::oneshot;

/// How long a stop waits for requests under way.
const GRACE: Duration = Duration::from_secs(5);
/// After a restart every home connects at once.
const BACKLOG: u32 = 4096;

/// `arguments` begin with `serve`.
pub async fn run(arguments: &[OsString]) -> Result<()> {
    let options = match Options::try_parse_from(arguments) {
        Ok(options) => options,
        Err(error) if error.use_stderr() => {
            return Err(Failure::usage(error.to_string().trim_start_matches("error: ").trim_end()));
        }
        Err(help) => return help.print().coded("HOST_ERROR"),
    };
    let mut signals = Signals::install()?;
    // Each polling home keeps a connection open. A system that refuses still serves as many as it allows.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    let address = SocketAddr::new(options.host, options.port);
    let listener = listen(address).with_context(|| format!("cannot listen on {address}")).coded("HOST_ERROR")?;
    let url = format!("http://{}", listener.local_addr().coded("HOST_ERROR")?);
    let config = Arc::new(Config::new(options, &url));
    let opened = Store::open(config.clone()).with_context(|| format!("cannot use {}", config.data.display()));
    let store = opened.coded("HOST_ERROR")?;
    terminal::print(&url);
    if !address.ip().is_loopback() {
        terminal::note("This address speaks plain HTTP. Let clients reach it only through a proxy that adds TLS.");
    }

    let (stop, stopped) = oneshot::channel::<()>();
    let service = http::router(config, store.clone()).into_make_service_with_connect_info::<SocketAddr>();
    let serving = axum::serve(listener, service).with_graceful_shutdown(async { drop(stopped.await) });
    let out_of_patience = async {
        signals.next().await;
        drop(stop);
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        served = serving => served.coded("HOST_ERROR")?,
        () = out_of_patience => {}
    }
    store.close().await;
    Ok(())
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

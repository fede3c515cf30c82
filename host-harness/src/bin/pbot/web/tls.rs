//! HTTPS for the page.

use anyhow::Context as _;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

const MAX_HANDSHAKE: Duration = Duration::from_secs(30);

type Connection = (TlsStream<TcpStream>, SocketAddr);

fn read_pem(file: &Path) -> anyhow::Result<String> {
    Ok(std::fs::read_to_string(file)?.trim_start_matches('\u{feff}').into())
}

pub fn acceptor(chain_file: &Path, key_file: &Path) -> anyhow::Result<TlsAcceptor> {
    let chain = read_pem(chain_file)
        .and_then(|pem| Ok(CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>()?))
        .with_context(|| format!("cannot read the PEM certificates in {}", chain_file.display()))?;
    anyhow::ensure!(!chain.is_empty(), "{} holds no PEM certificate", chain_file.display());
    let key = read_pem(key_file)
        .and_then(|pem| Ok(PrivateKeyDer::from_pem_slice(pem.as_bytes())?))
        .with_context(|| format!("cannot read an unencrypted PEM private key from {}", key_file.display()))?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is much quicker to build than aws-lc")]
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("the certificate and the key cannot be used together")?;
    Ok(Arc::new(config).into())
}

/// Handshakes go on side by side, so that a silent client holds up no other.
pub struct Listener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: FuturesUnordered<BoxFuture<'static, Option<Connection>>>,
}

impl Listener {
    pub fn new(tcp: TcpListener, acceptor: TlsAcceptor) -> Self {
        Self { tcp, acceptor, handshakes: FuturesUnordered::new() }
    }
}

impl axum::serve::Listener for Listener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> Connection {
        loop {
            tokio::select! {
                (stream, peer) = axum::serve::Listener::accept(&mut self.tcp) => {
                    let handshake = tokio::time::timeout(MAX_HANDSHAKE, self.acceptor.accept(stream));
                    self.handshakes.push(Box::pin(async move { Some((handshake.await.ok()?.ok()?, peer)) }));
                }
                Some(ended) = self.handshakes.next() => if let Some(connection) = ended {
                    return connection;
                },
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

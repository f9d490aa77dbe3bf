//! QUIC between a cluster's processes. Each side proves that it has the cluster's credentials.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use gale_engine::Channel;
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{Connection, Endpoint, EndpointConfig, MtuDiscoveryConfig, TransportConfig};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::config::{ClusterFile, MEMBER_NAME, cryptography};
use crate::rpc;
use crate::setback::Setback;

/// A connection that is silent this long is broken. It is less than a ZooKeeper session, so a
/// worker that is cut off has stopped before it is replaced.
pub(crate) const SILENCE: Duration = Duration::from_secs(3);
const KEEP_ALIVE: Duration = Duration::from_millis(500);
/// Ten packets go to the kernel at once, and must stay under 64 KiB together.
const LARGEST_PACKET: u16 = 6400;
const SOCKET_BUFFER_BYTES: usize = 8 << 20;
const STREAM_WINDOW_BYTES: u32 = 4 << 20;

/// Where a process listens.
#[derive(Clone, Debug, Default)]
pub struct Listen {
    /// By default, this host's address on the way to ZooKeeper.
    pub ip: Option<IpAddr>,
    /// By default, any that is free.
    pub ports: Option<RangeInclusive<u16>>,
}

#[derive(Clone)]
pub(crate) struct Network {
    endpoint: Endpoint,
    /// Where others reach it.
    pub address: SocketAddr,
}

/// A connection, and the channel of its one request.
pub(crate) struct Line {
    pub connection: Connection,
    pub channel: Channel,
}

pub(crate) fn channel((writer, reader): (quinn::SendStream, quinn::RecvStream)) -> Channel {
    Channel { reader: Box::new(reader), writer: Box::new(writer) }
}

impl Network {
    /// With no `listen`, it only makes calls.
    pub fn open(file: &ClusterFile, listen: Option<&Listen>) -> Result<Self, Setback> {
        let (server, client) = tls(file).map_err(|error| {
            Setback::Command(format!("cannot use the credentials in `{}`: {error:#}", file.path.display()))
        })?;
        let open = || {
            let (socket, ip) = bind(file, listen)?;
            let address = SocketAddr::new(ip, socket.local_addr()?.port());
            // The system grants what it allows, and less only costs speed.
            let _ = rustix::net::sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BUFFER_BYTES);
            let _ = rustix::net::sockopt::set_socket_send_buffer_size(&socket, SOCKET_BUFFER_BYTES);
            let mut config = EndpointConfig::default();
            config.max_udp_payload_size(LARGEST_PACKET)?;
            let mut endpoint = Endpoint::new(config, listen.map(|_| server), socket, Arc::new(quinn::TokioRuntime))?;
            endpoint.set_default_client_config(client);
            anyhow::Ok(Self { endpoint, address })
        };
        open().map_err(|error| Setback::Failed(format!("{error:#}")))
    }

    pub async fn dial(&self, to: &str, address: SocketAddr) -> Result<Line, Setback> {
        let dial = async {
            let connection = self.endpoint.connect(address, MEMBER_NAME).map_err(io::Error::other)?.await?;
            let streams = connection.open_bi().await?;
            // It goes ahead of any tuples on the same connection.
            streams.0.set_priority(1)?;
            Ok(Line { channel: channel(streams), connection })
        };
        dial.await.map_err(|error| rpc::unreachable(&format!("{to} at {address}"), &error))
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        to: &str,
        address: SocketAddr,
        request: &impl Serialize,
    ) -> Result<T, Setback> {
        rpc::call(&mut self.dial(to, address).await?.channel, to, request).await
    }

    pub async fn is_there(&self, to: &str, address: SocketAddr, patience: Duration) -> bool {
        let ping = async {
            let mut line = self.dial(to, address).await?;
            rpc::request(&mut line.channel, to, None::<&()>).await?;
            rpc::await_reply::<()>(&mut line.channel, to).await
        };
        matches!(tokio::time::timeout(patience, ping).await, Ok(Ok(())))
    }

    /// Gives each sound request to `answer`, in a task of its own. Whatever a caller sends, only
    /// its own connection is the worse for it.
    pub async fn serve<Request, Answer>(
        &self,
        me: &str,
        answer: impl Fn(Request, Line) -> Answer + Clone + Send + 'static,
    ) where
        Request: DeserializeOwned + Send,
        Answer: Future<Output = ()> + Send,
    {
        while let Some(incoming) = self.endpoint.accept().await {
            let (me, answer) = (me.to_owned(), answer.clone());
            tokio::spawn(async move {
                let connection = incoming.await.ok()?;
                let streams = connection.accept_bi().await.ok()?;
                streams.0.set_priority(1).ok()?;
                let mut line = Line { channel: channel(streams), connection };
                match rpc::accept(&mut line.channel, &me).await {
                    Some(request) => answer(request, line).await,
                    None => line.linger().await,
                }
                Some(())
            });
        }
    }

    /// Tells the other side of each connection that it is over, rather than leave it to find out.
    pub async fn close(&self) {
        self.endpoint.close(0_u8.into(), b"");
        let _ = tokio::time::timeout(Duration::from_millis(5), self.endpoint.wait_idle()).await;
    }
}

impl Line {
    pub async fn reply(mut self, reply: Result<impl Serialize, Setback>) {
        rpc::reply(&mut self.channel, reply).await;
        self.linger().await;
    }

    /// Waits for the caller to hang up, since closing first would drop a reply that is on its way.
    pub async fn linger(self) {
        drop(self.channel);
        self.connection.closed().await;
    }
}

/// The socket, and the address at which others reach it.
fn bind(file: &ClusterFile, listen: Option<&Listen>) -> anyhow::Result<(UdpSocket, IpAddr)> {
    let anywhere =
        |like: IpAddr| if like.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { IpAddr::from(Ipv6Addr::UNSPECIFIED) };
    let Some(Listen { ip: given, ports }) = listen else {
        // Where there is IPv6, such a socket reaches both kinds of address.
        let socket =
            UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)).or_else(|_| UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)))?;
        return Ok((socket, Ipv4Addr::UNSPECIFIED.into()));
    };
    // Connecting a UDP socket sends nothing, and has the system choose the way.
    let route = |server: SocketAddr| {
        let socket = UdpSocket::bind((anywhere(server.ip()), 0)).ok()?;
        socket.connect(server).and_then(|()| socket.local_addr()).ok().map(|local| local.ip())
    };
    let resolve = |server: &str| server.to_socket_addrs().or_else(|_| (server, 2181).to_socket_addrs());
    let routed = || {
        let routes: Vec<IpAddr> = file.zookeeper.split(',').flat_map(resolve).flatten().filter_map(route).collect();
        // A host's own name often leads to loopback, which no other host can reach.
        routes.into_iter().min_by_key(|ip| (ip.is_loopback(), ip.is_ipv6()))
    };
    let ip = given.filter(|ip| !ip.is_unspecified()).or_else(routed);
    let ip = ip.with_context(|| format!("there is no way to ZooKeeper at {}; give `--listen IP`", file.zookeeper))?;
    let mut attempts = ports.clone().unwrap_or(0..=0).map(|port| UdpSocket::bind((given.unwrap_or(ip), port)));
    let is_taken = |bound: &io::Result<_>| bound.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse);
    let socket = attempts.find(|bound| !is_taken(bound)).context("each of the `--ports` is in use");
    Ok((socket.and_then(|bound| Ok(bound?)).with_context(|| format!("cannot listen on {ip}"))?, ip))
}

fn tls(file: &ClusterFile) -> anyhow::Result<(quinn::ServerConfig, quinn::ClientConfig)> {
    let provider = Arc::new(cryptography());
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(file.authority.as_bytes()).context("`authority`")?)?;
    let (roots, versions) = (Arc::new(roots), &[&rustls::version::TLS13]);
    let chain = vec![CertificateDer::from_pem_slice(file.certificate.as_bytes()).context("`certificate`")?];
    let key = PrivateKeyDer::from_pem_slice(file.key.as_bytes()).ok().context("`key` is no private key")?;

    let mut server = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(versions)?
        .with_client_cert_verifier(
            WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?,
        )
        .with_single_cert(chain.clone(), key.clone_key())?;
    let mut client = rustls::ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)?
        .with_root_certificates(roots)
        .with_client_auth_cert(chain, key)?;
    (server.alpn_protocols, client.alpn_protocols) = (vec![b"gale".to_vec()], vec![b"gale".to_vec()]);

    let (mut transport, mut discovery) = (TransportConfig::default(), MtuDiscoveryConfig::default());
    discovery.upper_bound(LARGEST_PACKET);
    transport
        .max_idle_timeout(Some(SILENCE.try_into()?))
        .keep_alive_interval(Some(KEEP_ALIVE))
        .initial_rtt(Duration::from_millis(20))
        .mtu_discovery_config(Some(discovery))
        .max_concurrent_bidi_streams(2_u8.into())
        .max_concurrent_uni_streams(0_u8.into())
        .datagram_receive_buffer_size(None)
        // Room for both streams at their fullest, so that tuples never hold up a control message.
        .stream_receive_window(STREAM_WINDOW_BYTES.into())
        .send_window(4 * u64::from(STREAM_WINDOW_BYTES));
    let transport = Arc::new(transport);
    let mut server = quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(server)?));
    let mut client = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(client)?));
    server.transport_config(transport.clone());
    client.transport_config(transport);
    Ok((server, client))
}

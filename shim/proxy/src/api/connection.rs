//! One connection that a provider opened with CONNECT: intercepted where that changes nothing, else passed through.

use std::io::Cursor;
use std::time::Duration;

use journal::event::Party;
use os::clock::{self, Micros};
use os::threads::lock;
use rustls::server::Acceptor;
use text::describe;
use tokio::io::AsyncReadExt as _;
use wildmatch::WildMatch;

use super::observer::Timings;
use super::{Proxy, http1};
use crate::relay::{self, Relay, Socket, Target, Upstream};

/// A client that says nothing for this long speaks a protocol in which the server begins.
const HELLO_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Hello {
    pub name: Option<String>,
    pub protocols: Vec<Vec<u8>>,
}

pub async fn intercept_or_tunnel(proxy: &Proxy, target: &Target, provider: Socket, server: Socket, connect: Micros) {
    let pass =
        |provider, server, reason: &str| pass_unread(proxy, target, connect, reason.to_owned(), provider, server);
    if proxy.tunnelled.iter().any(|pattern| WildMatch::new_case_insensitive(pattern).matches(&target.host)) {
        return pass(provider, server, "--tunnel names it").await;
    }
    if lock(&proxy.rejected).contains(&target.host) {
        return pass(provider, server, "the provider rejected tfshim's certificate").await;
    }
    let (provider, hello) = read_hello(provider).await;
    let Some(hello) = hello else { return pass(provider, server, "it does not speak HTTP over TLS").await };

    let name = hello.name.as_ref().unwrap_or(&target.host);
    let started = clock::now();
    let server = match proxy.trust.secure(server, name, hello.protocols).await {
        Ok(server) => server,
        // The provider may have roots or a certificate of its own. It gets the real server, and judges for itself.
        Err(error) => match proxy.api_journal.connect(target, "CONNECT", proxy.dialer.tunnel(target, "https")).await {
            Ok(server) => return pass(provider, server, &describe(&error)).await,
            Err(_) => return,
        },
    };
    let timings = Timings { connect, tls: Some(clock::now() - started) };
    let protocol = server.get_ref().1.alpn_protocol().map(<[u8]>::to_vec);
    let is_http2 = protocol.as_deref() == Some(b"h2");
    let Ok(acceptor) = proxy.authority.acceptor(name, protocol) else { return };
    let provider = match acceptor.accept(provider).await {
        Ok(provider) => Box::new(provider),
        Err(error) => {
            // A connection that is only closed is one that the provider no longer needed.
            if let Some(rustls::Error::AlertReceived(_)) = error.get_ref().and_then(|cause| cause.downcast_ref()) {
                lock(&proxy.rejected).insert(target.host.clone());
                proxy.api_journal.rejected(target, &error);
            }
            return;
        }
    };
    if is_http2 {
        let (notify, notices) = tokio::sync::mpsc::unbounded_channel();
        if let Ok(server) = Upstream::connect(Box::new(server), Party::Api, notify).await {
            let service = proxy.layers(target, timings, Relay::new(server));
            relay::serve(provider, Party::Provider, service, notices, |_| async {}).await;
        }
    } else if let Ok((server, closed)) = http1::connect(Box::new(server)).await {
        http1::serve(provider, proxy.layers(target, timings, server), closed).await;
    }
}

async fn pass_unread(
    proxy: &Proxy,
    target: &Target,
    connect: Micros,
    reason: String,
    provider: Socket,
    server: Socket,
) {
    if proxy.gate.as_ref().is_none_or(|gate| gate.admits(&target.host, target.port, None)) {
        proxy.api_journal.tunnel(target, connect, reason, provider, server).await;
    }
}

/// Gives the socket back as if nothing had been read from it.
pub async fn read_hello(mut socket: Socket) -> (Socket, Option<Hello>) {
    let mut read = Vec::new();
    let mut acceptor = Acceptor::default();
    let reading = async {
        loop {
            let known = read.len();
            if socket.read_buf(&mut read).await.ok()? == 0 {
                return None;
            }
            let mut fresh = &read[known..];
            while !fresh.is_empty() {
                if acceptor.read_tls(&mut fresh).ok()? == 0 {
                    return None;
                }
            }
            if let Some(accepted) = acceptor.accept().ok()? {
                let hello = accepted.client_hello();
                let protocols = match hello.alpn() {
                    Some(names) => names.map(<[u8]>::to_vec).collect(),
                    None => Vec::new(),
                };
                let is_http = protocols.iter().all(|name| name == b"h2" || name.starts_with(b"http/1"));
                return is_http.then(|| Hello { name: hello.server_name().map(String::from), protocols });
            }
        }
    };
    let hello = tokio::time::timeout(HELLO_TIMEOUT, reading).await.ok().flatten();
    let (reader, writer) = tokio::io::split(socket);
    (Box::new(tokio::io::join(Cursor::new(read).chain(reader), writer)), hello)
}

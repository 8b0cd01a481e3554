//! Reaches a server as the provider would have: directly, or through the user's own proxy.

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use http::Uri;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use journal::event::Unreached;
use os::environment::text_variable;
use protocol::dial_failure::DialReason;
use text::describe;
use tokio::net::{TcpStream, lookup_host};
use tower::ServiceExt as _;

use super::environment::{Exemptions, either_case};
use super::trust::Trust;
use super::user_proxy::UserProxy;
use super::{ApiSettings, ProxyArgument, no_proxy};
use crate::relay::{Socket, Target};

/// Carried inside an `io::Error`, where its kind does not say enough.
#[derive(Debug, thiserror::Error)]
#[error("{words}")]
struct DialError {
    unreached: Option<Unreached>,
    words: String,
}

fn dial_error(unreached: Option<Unreached>, words: String) -> io::Error {
    io::Error::other(DialError { unreached, words })
}

pub fn unreached(error: &io::Error) -> Option<Unreached> {
    if let Some(DialError { unreached, .. }) = error.get_ref().and_then(|cause| cause.downcast_ref()) {
        return *unreached;
    }
    Some(Unreached::Server(match error.kind() {
        io::ErrorKind::ConnectionRefused => DialReason::Refused,
        io::ErrorKind::TimedOut => DialReason::Dropped,
        io::ErrorKind::HostUnreachable | io::ErrorKind::NetworkUnreachable => DialReason::NoRoute,
        _ => return None,
    }))
}

pub struct Dialer {
    stand_ins: Vec<(String, String)>,
    http_proxy: Option<UserProxy>,
    https_proxy: Option<UserProxy>,
    proxy_argument: ProxyArgument,
    /// The provider applies the other entries of `NO_PROXY` itself, so their requests never come to us.
    withheld_exemptions: Vec<String>,
    trust: Arc<Trust>,
}

impl Dialer {
    /// `is_only_way_out` says that the provider was given none of the user's exemptions.
    pub fn new(
        settings: &ApiSettings,
        proxy_argument: ProxyArgument,
        trust: Arc<Trust>,
        is_only_way_out: bool,
    ) -> Self {
        let Exemptions { passed_on, mut withheld } = Exemptions::read(settings, &text_variable);
        if is_only_way_out {
            withheld.extend(passed_on);
        }
        Self {
            stand_ins: settings.connect_to.clone(),
            http_proxy: UserProxy::parse(&either_case(&text_variable, "HTTP_PROXY")),
            https_proxy: UserProxy::parse(&either_case(&text_variable, "HTTPS_PROXY")),
            proxy_argument,
            withheld_exemptions: withheld,
            trust,
        }
    }

    /// A connection whose bytes reach the target.
    pub async fn tunnel(&self, target: &Target, scheme: &str) -> io::Result<Socket> {
        if let Some(stand_in) = self.stand_in(target) {
            let failed = |error| dial_error(unreached(&error), format!("at {stand_in}, by --connect-to: {error}"));
            return connect(&stand_in).await.map_err(failed);
        }
        if let Some(proxy) = self.proxy_for(target, scheme)
            && let Ok(uri) = format!("{scheme}://{target}").parse()
        {
            return through(proxy, uri, self.trust.clone()).await.map_err(|reason| failed_at(proxy, &reason));
        }
        connect(target).await
    }

    /// A connection for plain HTTP, and the user's proxy if that is what is at its other end.
    pub async fn plain(&self, target: &Target) -> io::Result<(Socket, Option<&UserProxy>)> {
        match self.proxy_for(target, "http").filter(|proxy| !proxy.is_socks()) {
            Some(proxy) => {
                let socket = connect_to_proxy(proxy.uri.clone(), self.trust.clone()).await;
                Ok((socket.map_err(|error| failed_at(proxy, &describe(&error)))?, Some(proxy)))
            }
            None => Ok((self.tunnel(target, "http").await?, None)),
        }
    }

    fn proxy_for(&self, target: &Target, scheme: &str) -> Option<&UserProxy> {
        let is_exempt = self.withheld_exemptions.iter().any(|entry| no_proxy::exempts(entry, target));
        if is_exempt || self.stand_in(target).is_some() {
            return None;
        }
        match scheme {
            "http" => self.http_proxy.as_ref(),
            _ => self.https_proxy.as_ref().or(self.proxy_argument.get()),
        }
    }

    fn stand_in(&self, target: &Target) -> Option<Target> {
        let (_, address) =
            self.stand_ins.iter().rfind(|(host, _)| *host == target.host || *host == target.to_string())?;
        Target::of(&format!("any://{address}").parse().ok()?, target.port)
    }
}

fn failed_at(proxy: &UserProxy, reason: &str) -> io::Error {
    dial_error(Some(Unreached::Proxy), format!("through your proxy {}: {reason}", proxy.uri))
}

async fn connect_to_proxy(proxy: Uri, trust: Arc<Trust>) -> io::Result<Socket> {
    let target = UserProxy::target_of(&proxy).ok_or(io::ErrorKind::InvalidInput)?;
    let socket = connect(&target).await?;
    let is_secure = proxy.scheme_str() == Some("https");
    Ok(if is_secure { Box::new(trust.secure(socket, &target.host, Vec::new()).await?) } else { socket })
}

async fn connect(target: &Target) -> io::Result<Socket> {
    let not_found = |error| dial_error(Some(Unreached::Server(DialReason::NameNotFound)), describe(&error));
    let addresses = Vec::from_iter(lookup_host((&*target.host, target.port)).await.map_err(not_found)?);
    let socket = TcpStream::connect(&addresses[..]).await?;
    socket.set_nodelay(true)?;
    Ok(Box::new(socket))
}

/// Boxed, because the compiler cannot prove these futures to be `Send` inside another.
fn through(
    proxy: &UserProxy,
    target: Uri,
    trust: Arc<Trust>,
) -> Pin<Box<dyn Future<Output = Result<Socket, String>> + Send>> {
    let to_proxy = tower::service_fn(move |proxy| {
        let connecting = connect_to_proxy(proxy, trust.clone());
        Box::pin(async { connecting.await.map(TokioIo::new) })
    });
    if proxy.is_socks() {
        let mut socks = SocksV5::new(proxy.uri.clone(), to_proxy);
        if let Some((user, password)) = &proxy.user_and_password {
            socks = socks.with_auth(user.to_owned(), password.to_owned());
        }
        return Box::pin(socks.map_response(TokioIo::into_inner).map_err(|error| describe(&error)).oneshot(target));
    }
    let mut tunnel = Tunnel::new(proxy.uri.clone(), to_proxy);
    if let Some(credentials) = proxy.authorization() {
        tunnel = tunnel.with_auth(credentials);
    }
    Box::pin(tunnel.map_response(TokioIo::into_inner).map_err(|error| describe(&error)).oneshot(target))
}

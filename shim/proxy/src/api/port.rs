//! The proxy's own port, and who may use it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::{PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::ext::ReasonPhrase;
use journal::event::Abort;
use os::confinement::InnerPort;
use tokio::net::TcpListener;
use tokio::task::AbortHandle;
use tower::service_fn;

use super::{http1, user_proxy};
use crate::relay::{Answer, Body, Relay, Target, bodies};

const USER: &str = "tfshim";

pub struct Port {
    address: SocketAddr,
    place: Listening,
    password: String,
}

enum Listening {
    OurNetwork(TcpListener),
    Confined(InnerPort),
}

impl Port {
    /// `inner` is present for a provider that has a network of its own.
    pub async fn open(inner: Option<InnerPort>) -> io::Result<Self> {
        let (address, place) = match inner {
            Some(inner) => (InnerPort::ADDRESS, Listening::Confined(inner)),
            None => {
                let listener = TcpListener::bind("127.0.0.1:0").await?;
                (listener.local_addr()?, Listening::OurNetwork(listener))
            }
        };
        tracing::debug!(%address, "the API proxy is listening");
        Ok(Self { address, place, password: os::random::secret()? })
    }

    /// With the password.
    pub fn url(&self) -> String {
        format!("http://{USER}:{}@{}", self.password, self.address)
    }

    /// `answer` gets each request that has the password, and the server that it is for.
    pub fn serve<F>(self, answer: impl Fn(Target, Request<Body>) -> F + Send + Sync + 'static) -> AbortHandle
    where
        F: Future<Output = Result<Response<Body>, Abort>> + Send + 'static,
    {
        let credentials = user_proxy::basic_credentials(USER, &self.password);
        let answer = Arc::new(answer);
        let service = service_fn(move |mut request: Request<Body>| -> Answer {
            match admit(&mut request, &credentials) {
                Ok(target) => Box::pin(answer(target, request)),
                Err(status) => Box::pin(std::future::ready(Ok(refusal(status)))),
            }
        });
        tokio::spawn(accept(self.place, Relay::new(service))).abort_handle()
    }
}

async fn accept(place: Listening, service: Relay) {
    let listener = match place {
        Listening::OurNetwork(listener) => Ok(listener),
        Listening::Confined(inner) => inner.listener().await,
    };
    // The provider has then not started, which its handshake tells.
    let Ok(listener) = listener else { return };
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Out of descriptors, most likely. Trying again at once would spin.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = socket.set_nodelay(true);
        tokio::spawn(http1::serve(Box::new(socket), service.clone(), std::future::pending()));
    }
}

fn admit(request: &mut Request<Body>, credentials: &str) -> Result<Target, StatusCode> {
    let offered = request.headers_mut().remove(PROXY_AUTHORIZATION).unwrap_or(HeaderValue::from_static(""));
    if aws_lc_rs::constant_time::verify_slices_are_equal(offered.as_bytes(), credentials.as_bytes()).is_err() {
        return Err(StatusCode::PROXY_AUTHENTICATION_REQUIRED);
    }
    Target::of(request.uri(), 80).ok_or(StatusCode::BAD_REQUEST)
}

/// The answer to a CONNECT that failed. Go shows the user its reason phrase, and nothing else.
pub fn unreachable(target: &Target, reason: &str) -> Response<Body> {
    let mut failure = refusal(StatusCode::BAD_GATEWAY);
    if let Ok(reason) = ReasonPhrase::try_from(format!("tfshim cannot reach {target}: {reason}")) {
        failure.extensions_mut().insert(reason);
    }
    failure
}

/// Clients do not send a request again that got this status.
pub fn not_sent(code: &str, reason: &str) -> Response<Body> {
    let body = serde_json::json!({ "code": code, "message": format!("tfshim: {reason}") });
    let mut response = Response::new(bodies::whole(body.to_string(), None));
    *response.status_mut() = StatusCode::NOT_IMPLEMENTED;
    response.headers_mut().insert("content-type", HeaderValue::from_static("application/json"));
    response
}

fn refusal(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::default());
    *response.status_mut() = status;
    if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        response.headers_mut().insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"tfshim\""));
    }
    response
}

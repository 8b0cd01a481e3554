//! The proxy's own port, and who may use it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use facts::event::Abort;
use http::header::{PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::ext::ReasonPhrase;
use tokio::net::TcpListener;
use tokio::task::AbortHandle;
use tower::service_fn;

use super::{http1, user_proxy};
use crate::relay::{Answer, Body, Relay, Target};

const USER: &str = "tfshim";

pub struct Port {
    listener: TcpListener,
    password: String,
}

impl Port {
    pub async fn open() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        tracing::debug!(address = %listener.local_addr()?, "the API proxy is listening");
        Ok(Self { listener, password: os::random::secret()? })
    }

    /// With the password.
    pub fn url(&self) -> io::Result<String> {
        Ok(format!("http://{USER}:{}@{}", self.password, self.listener.local_addr()?))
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
        tokio::spawn(accept(self.listener, Relay::new(service))).abort_handle()
    }
}

async fn accept(listener: TcpListener, service: Relay) {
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

fn refusal(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::default());
    *response.status_mut() = status;
    if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        response.headers_mut().insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"tfshim\""));
    }
    response
}

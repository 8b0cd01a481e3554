//! A proxy of the user's own, which sends every tunnel to one server.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt as _, AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _, BufReader};
use tokio::net::TcpStream;

use crate::server::{Listening, Server};

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Socket for S {}

type Client = BufReader<Box<dyn Socket>>;

pub struct CorporateProxy {
    /// With the user `me` and the password `pw`.
    pub url: String,
    asked: Arc<Mutex<Vec<String>>>,
    _listening: Listening,
}

impl CorporateProxy {
    /// `scheme` is `http`, `https` or `socks5`. With `https` it shows the server's certificate.
    pub fn start(scheme: &'static str, server: &Server) -> Self {
        let address = server.address.clone();
        let tls = server.pki.acceptor("http/1.1", false);
        let asked = Arc::<Mutex<Vec<String>>>::default();
        let log = asked.clone();
        let listening = Listening::start(move |socket| {
            let address = address.clone();
            let tls = tls.clone();
            let log = log.clone();
            async move {
                let socket: Box<dyn Socket> =
                    if scheme == "https" { Box::new(tls.accept(socket).await.unwrap()) } else { Box::new(socket) };
                let mut client = BufReader::new(socket);
                let request = if scheme == "socks5" { socks(&mut client).await } else { connect(&mut client).await };
                log.lock().unwrap().push(request);
                let mut server = TcpStream::connect(address).await.unwrap();
                let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
            }
        });
        Self { url: format!("{scheme}://me:pw@{}", listening.address), asked, _listening: listening }
    }

    /// Each tunnel so far, as `USER:PASSWORD to HOST:PORT`.
    pub fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }
}

async fn connect(client: &mut Client) -> String {
    use base64::Engine as _;

    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert!(client.read_line(&mut head).await.unwrap() > 0, "{head}");
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    let word_after = |start| head.split_once(start).unwrap().1.split_whitespace().next().unwrap();
    let credentials = base64::engine::general_purpose::STANDARD.decode(word_after("Basic ")).unwrap();
    format!("{} to {}", String::from_utf8_lossy(&credentials), word_after("CONNECT "))
}

/// RFC 1928, with the password method of RFC 1929.
async fn socks(client: &mut Client) -> String {
    expect(client, &[5]).await;
    assert!(counted(client).await.contains('\x02'));
    client.write_all(&[5, 2]).await.unwrap();

    expect(client, &[1]).await;
    let user = counted(client).await;
    let password = counted(client).await;
    client.write_all(&[1, 0]).await.unwrap();

    // Connect, to a name: Go leaves the look-up to the proxy.
    expect(client, &[5, 1, 0, 3]).await;
    let host = counted(client).await;
    let port = client.read_u16().await.unwrap();
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await.unwrap();
    format!("{user}:{password} to {host}:{port}")
}

async fn expect(client: &mut Client, bytes: &[u8]) {
    for &byte in bytes {
        assert_eq!(client.read_u8().await.unwrap(), byte);
    }
}

async fn counted(client: &mut Client) -> String {
    let mut bytes = vec![0; client.read_u8().await.unwrap().into()];
    client.read_exact(&mut bytes).await.unwrap();
    String::from_utf8(bytes).unwrap()
}

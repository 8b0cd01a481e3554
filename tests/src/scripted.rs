//! Plays Terraform, the provider or both, for what the real ones cannot be made to do.

use std::io::{BufRead as _, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::{HeaderMap, Request, Response};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;

use crate::lab::Lab;
use crate::process::{Ran, Run as _, Running};

pub const APPLY: &str = "/tfplugin6.Provider/ApplyResourceChange";
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

/// A `tfshim run` whose Terraform only waits, so that a test can launch the plugin in its place.
pub struct IdleRun {
    run: Running,
    pub link: PathBuf,
}

impl IdleRun {
    pub fn new(lab: &Lab, provider: &Path, options: &str) -> Self {
        let terraform =
            lab.script(lab.path("idle/terraform"), r#"echo "$TF_CLI_CONFIG_FILE"; echo ready; read -r _; exit 0"#);
        let run = lab
            .tfshim(&format!(
                "run --provider acme/demo={} {options} -- {} apply",
                provider.display(),
                terraform.display()
            ))
            .start();
        run.wait_for("ready");
        let folder = Path::new(run.stdout().lines().next().unwrap()).with_file_name("registry.terraform.io/acme/demo");
        Self { run, link: folder.join("terraform-provider-demo") }
    }

    pub fn finish(self) -> Ran {
        self.run.wait().exits(0)
    }
}

/// A plugin that has printed its handshake.
pub struct Plugin {
    pub child: Child,
    pub socket: PathBuf,
    pub certificate: String,
}

impl Plugin {
    pub fn launch(command: Command) -> Self {
        Self::offering("5,6", command)
    }

    pub fn offering(protocols: &str, mut command: Command) -> Self {
        command.env("TF_PLUGIN_MAGIC_COOKIE", COOKIE).env("PLUGIN_PROTOCOL_VERSIONS", protocols);
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let ["1", _, "unix", socket, "grpc", certificate] = line.trim().split('|').collect::<Vec<_>>()[..] else {
            panic!("no handshake: {line}")
        };
        Self { socket: socket.into(), certificate: certificate.into(), child }
    }

    pub async fn connect(&self) -> Client {
        Client::over(UnixStream::connect(&self.socket).await.unwrap()).await.unwrap()
    }

    /// As go-plugin does.
    pub async fn shut_down(mut self, client: Client) {
        let _ = client.unary("/plugin.GRPCController/Shutdown", &[]).await;
        client.hang_up().await;
        self.child.wait().unwrap();
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Client {
    requests: SendRequest<Bytes>,
    connection: tokio::task::JoinHandle<Result<(), h2::Error>>,
}

impl Client {
    pub async fn over(
        socket: impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin + Send + 'static,
    ) -> Result<Self, h2::Error> {
        let (requests, connection) = h2::client::Builder::new()
            .initial_connection_window_size(1 << 30)
            .max_header_list_size(1 << 24)
            .handshake(socket)
            .await?;
        Ok(Self { requests, connection: tokio::spawn(connection) })
    }

    pub fn send(&self, request: Request<()>) -> (ResponseFuture, SendStream<Bytes>) {
        self.requests.clone().send_request(request, false).unwrap()
    }

    pub fn open(&self, path: &str) -> (ResponseFuture, SendStream<Bytes>) {
        self.send(request(path))
    }

    pub fn call(&self, path: &str, content: &[u8]) -> ResponseFuture {
        let (response, mut stream) = self.open(path);
        stream.send_data(message(content), true).unwrap();
        response
    }

    pub async fn unary(&self, path: &str, content: &[u8]) -> Result<Vec<u8>, h2::Error> {
        let (response, mut stream) = self.requests.clone().send_request(request(path), false)?;
        stream.send_data(message(content), true)?;
        read_all(response.await?.body_mut()).await
    }

    /// Why no further call can be made.
    pub fn refusal(&self) -> h2::Error {
        self.requests.clone().send_request(request(APPLY), true).unwrap_err()
    }

    pub async fn hang_up(self) {
        self.connection.abort();
        let _ = self.connection.await;
    }
}

pub fn request(path: &str) -> Request<()> {
    let request = Request::post(format!("http://unused{path}")).header("content-type", "application/grpc");
    request.header("te", "trailers").body(()).unwrap()
}

pub fn message(content: &[u8]) -> Bytes {
    [&[0][..], &u32::try_from(content.len()).unwrap().to_be_bytes(), content].concat().into()
}

/// A protobuf field that holds bytes, text or a message.
pub fn field(number: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoded = Vec::new();
    prost::encoding::bytes::encode(number, &content.as_ref().to_vec(), &mut encoded);
    encoded
}

pub fn status(code: u32) -> HeaderMap {
    HeaderMap::from_iter([("grpc-status".parse().unwrap(), code.into())])
}

pub async fn read_all(stream: &mut RecvStream) -> Result<Vec<u8>, h2::Error> {
    let mut all = Vec::new();
    while let Some(data) = stream.data().await.transpose()? {
        stream.flow_control().release_capacity(data.len())?;
        all.extend_from_slice(&data);
    }
    Ok(all)
}

/// A call as the provider gets it.
pub struct Arrived {
    pub request: Request<RecvStream>,
    pub respond: SendResponse<Bytes>,
}

impl Arrived {
    pub async fn read(&mut self) -> Vec<u8> {
        read_all(self.request.body_mut()).await.unwrap()
    }

    pub fn begin(&mut self) -> SendStream<Bytes> {
        self.respond.send_response(Response::new(()), false).unwrap()
    }

    pub fn answer(mut self, content: &[u8]) {
        let mut stream = self.begin();
        stream.send_data(message(content), false).unwrap();
        stream.send_trailers(status(0)).unwrap();
    }

    /// With one HEADERS frame and nothing else.
    pub fn fail(mut self, code: u32, text: &str) {
        let response = Response::builder().header("grpc-status", code).header("grpc-message", text);
        self.respond.send_response(response.body(()).unwrap(), true).unwrap();
    }
}

/// The shim between a scripted client and a scripted provider, whose process is a shell that waits for one order.
pub struct ScriptedLaunch {
    pub client: Client,
    pub plugin: Plugin,
    idle_run: IdleRun,
    orders: PathBuf,
    arrivals: mpsc::UnboundedReceiver<Arrived>,
    endings: mpsc::UnboundedSender<Option<Reason>>,
}

impl ScriptedLaunch {
    pub async fn new(lab: &Lab, options: &str) -> Self {
        let socket = lab.path("provider.socket");
        let orders = lab.path("orders");
        nix::unistd::mkfifo(&orders, nix::sys::stat::Mode::S_IRWXU).unwrap();
        let script = format!(
            "echo '1|6|unix|{}|grpc|'\nread -r order < {}\neval \"$order\"",
            socket.display(),
            orders.display()
        );
        let listener = UnixListener::bind(socket).unwrap();
        let idle_run = IdleRun::new(lab, &lab.script(lab.path("provider"), &script), options);
        let (arrived, arrivals) = mpsc::unbounded_channel();
        let (endings, asked) = mpsc::unbounded_channel();
        tokio::spawn(provide(listener, arrived, asked));
        let plugin = Plugin::launch(lab.command(&idle_run.link));
        Self { client: plugin.connect().await, plugin, idle_run, orders, arrivals, endings }
    }

    pub async fn arrival(&mut self) -> Arrived {
        self.arrivals.recv().await.unwrap()
    }

    pub fn has_arrival(&self) -> bool {
        !self.arrivals.is_empty()
    }

    /// The provider closes its connection, after a GOAWAY if a code is given.
    pub fn end_connection(&self, code: Option<Reason>) {
        self.endings.send(code).unwrap();
    }

    /// The provider's process runs this shell command as its last.
    pub async fn end_with(mut self, order: &str) -> Ran {
        std::fs::write(&self.orders, format!("{order}\n")).unwrap();
        let _ = self.endings.send(None);
        while self.plugin.child.try_wait().unwrap().is_none() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        self.idle_run.finish()
    }

    /// An orderly shutdown.
    pub async fn finish(mut self) -> Ran {
        let _unanswered = self.client.call("/plugin.GRPCController/Shutdown", &[]);
        let _shutdown = self.arrival().await;
        self.end_with("exit 0").await
    }
}

async fn provide(
    listener: UnixListener,
    arrived: mpsc::UnboundedSender<Arrived>,
    mut endings: mpsc::UnboundedReceiver<Option<Reason>>,
) {
    while let Ok((socket, _)) = listener.accept().await {
        let Ok(mut connection) = h2::server::Builder::new()
            .initial_connection_window_size(1 << 30)
            .max_header_list_size(1 << 24)
            .handshake(socket)
            .await
        else {
            continue;
        };
        loop {
            tokio::select! {
                next = connection.accept() => match next {
                    Some(Ok((request, respond))) => drop(arrived.send(Arrived { request, respond })),
                    _ => break,
                },
                ending = endings.recv() => match ending.flatten() {
                    Some(code) => connection.abrupt_shutdown(code),
                    None => break,
                },
            }
        }
    }
}

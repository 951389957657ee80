//! hyper as a client.

use futures_util::{AsyncRead, AsyncReadExt, AsyncWrite};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::{Request, Response};
use onbeat::compat::hyper::{Executor, Io};
use onbeat::task::JoinHandle;

pub const GET: &[u8] = b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Http {
    One,
    Two,
}

impl Http {
    pub const BOTH: [Self; 2] = [Self::One, Self::Two];
}

enum Sender {
    One(http1::SendRequest<String>),
    Two(http2::SendRequest<String>),
}

pub struct Client {
    sender: Sender,
    pub connection: JoinHandle<hyper::Result<()>>,
}

impl Client {
    pub async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        version: Http,
    ) -> Self {
        let stream = Io::new(stream);
        let (sender, connection) = match version {
            Http::One => {
                let (sender, connection) = http1::handshake(stream).await.unwrap();
                (Sender::One(sender), onbeat::spawn(connection.with_upgrades()))
            }
            Http::Two => {
                let (sender, connection) = http2::handshake(Executor::new(), stream).await.unwrap();
                (Sender::Two(sender), onbeat::spawn(connection))
            }
        };
        Self { sender, connection: connection.unwrap() }
    }

    pub async fn send(&mut self, request: Request<String>) -> hyper::Result<Response<Incoming>> {
        match &mut self.sender {
            Sender::One(sender) => {
                sender.ready().await?;
                sender.send_request(request).await
            }
            Sender::Two(sender) => sender.send_request(request).await,
        }
    }

    pub async fn post(&mut self, path: &str, body: &str) -> hyper::Result<String> {
        let request = Request::post(format!("http://localhost{path}")).body(body.to_owned());
        text(self.send(request.unwrap()).await?).await
    }

    pub async fn get(&mut self, path: &str) -> hyper::Result<String> {
        let request = Request::get(format!("http://localhost{path}")).body(String::new());
        text(self.send(request.unwrap()).await?).await
    }
}

/// The body of a response, which must be a success.
pub async fn text(response: Response<Incoming>) -> hyper::Result<String> {
    assert_eq!(response.status(), 200);
    Ok(String::from_utf8(response.collect().await?.to_bytes().into()).unwrap())
}

pub async fn read_to_end(mut stream: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await.unwrap();
    String::from_utf8_lossy(&bytes).into()
}

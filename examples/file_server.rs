//! Serves the files under a directory over HTTP/1.1, one request a connection.
//!
//! ```sh
//! cargo run --example file_server -- ./public 127.0.0.1:8080
//! curl http://127.0.0.1:8080/index.html
//! ```
//!
//! No request reaches a file outside the directory, by `..`, by percent-encoding or by a symbolic
//! link. That holds as long as nobody hostile can change the directory while it is served.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use onbeat::fs::{self, File, Sent};
use onbeat::net::{TcpListener, TcpStream};
use onbeat::{Runtime, time};
use percent_encoding::percent_decode_str;

/// How long a client may keep the server waiting.
const PATIENCE: Duration = Duration::from_secs(10);

/// The status of a response that has no file.
type Refusal = &'static str;
const BAD_REQUEST: Refusal = "400 Bad Request";
const NOT_FOUND: Refusal = "404 Not Found";

struct Request {
    wants_body: bool,
    /// Relative, with nothing but plain names in it.
    path: PathBuf,
}

fn main() -> io::Result<()> {
    let mut args = std::env::args().skip(1);
    let root = args.next().unwrap_or_else(|| ".".to_owned());
    let listener = TcpListener::bind(args.next().as_deref().unwrap_or("127.0.0.1:8080"))?;
    Runtime::new()?.block_on(async {
        let root: Rc<Path> = fs::canonicalize(root).await?.into();
        println!("listening on {}", listener.local_addr()?);
        loop {
            let Ok((client, peer)) = listener.accept().await else { continue };
            let root = Rc::clone(&root);
            onbeat::spawn(async move {
                if let Err(error) = serve(&client, &root).await {
                    eprintln!("{peer}: {error}");
                }
            })?;
        }
    })
}

async fn serve(client: &TcpStream, root: &Path) -> io::Result<()> {
    client.set_nodelay(true)?;
    let found = match time::timeout(PATIENCE, read_request(client)).await?? {
        Ok(request) => open(root, &request.path).await.map(|found| (request, found)),
        Err(refusal) => Err(refusal),
    };
    match found {
        Ok((request, (file, len, kind))) => {
            write_head(client, "200 OK", len, kind).await?;
            if request.wants_body {
                send_body(client, &file, len).await?;
            }
        }
        Err(refusal) => write_head(client, refusal, 0, "text/plain").await?,
    }
    // Closing with unread bytes would reset the connection, and could cut the response short.
    client.shutdown(Shutdown::Write)?;
    let drain = async { while let Ok(1..) = client.read(&mut [0; 512]).await {} };
    Ok(time::timeout(PATIENCE, drain).await?)
}

async fn read_request(client: &TcpStream) -> io::Result<Result<Request, Refusal>> {
    let (mut head, mut len) = (vec![0; 8192], 0);
    while len < head.len() {
        match client.read(&mut head[len..]).await? {
            0 => return Ok(Err(BAD_REQUEST)),
            count => len += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        return Ok(match (request.parse(&head[..len]), request.method, request.path) {
            (Ok(httparse::Status::Partial), ..) => continue,
            (Ok(_), Some(method @ ("GET" | "HEAD")), Some(target)) => {
                relative_path(target).map(|path| Request { wants_body: method == "GET", path })
            }
            (Ok(_), ..) => Err("405 Method Not Allowed"),
            (Err(_), ..) => Err(BAD_REQUEST),
        });
    }
    Ok(Err("431 Request Header Fields Too Large"))
}

/// Decodes first and checks afterwards, so that `%2e%2e` is seen for what it is.
fn relative_path(target: &str) -> Result<PathBuf, Refusal> {
    let encoded = target.split_once('?').map_or(target, |(path, _query)| path);
    let decoded = percent_decode_str(encoded).decode_utf8().map_err(|_| BAD_REQUEST)?;
    let path = Path::new(decoded.strip_prefix('/').ok_or(BAD_REQUEST)?);
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    if is_plain && !decoded.contains('\0') { Ok(path.to_owned()) } else { Err(BAD_REQUEST) }
}

/// Gives the file, its length and its media type.
async fn open(root: &Path, path: &Path) -> Result<(File, u64, &'static str), Refusal> {
    let mut path = root.join(path);
    if fs::metadata(&path).await.map_err(refusal)?.is_dir() {
        path.push("index.html");
    }
    let path = fs::canonicalize(path).await.map_err(refusal)?;
    // A link may lead outside, and opening a FIFO would wait for a writer.
    if !path.starts_with(root) || !fs::metadata(&path).await.map_err(refusal)?.is_file() {
        return Err(NOT_FOUND);
    }
    let file = File::open(&path).await.map_err(refusal)?;
    let len = file.metadata().await.map_err(refusal)?.len();
    Ok((file, len, media_type(&path)))
}

fn refusal(error: io::Error) -> Refusal {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename => NOT_FOUND,
        ErrorKind::PermissionDenied => "403 Forbidden",
        _ => "500 Internal Server Error",
    }
}

fn media_type(path: &Path) -> &'static str {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("html") => "text/html; charset=utf-8",
        Some("txt" | "md") => "text/plain; charset=utf-8",
        Some("css") => "text/css",
        Some("js") => "text/javascript",
        Some("json") => "application/json",
        Some("png") => "image/png",
        Some("jpg" | "jpeg") => "image/jpeg",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    }
}

async fn write_head(client: &TcpStream, status: &str, len: u64, kind: &str) -> io::Result<()> {
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Length: {len}\r\nContent-Type: {kind}\r\n\
         Allow: GET, HEAD\r\nConnection: close\r\n\r\n"
    );
    time::timeout(PATIENCE, client.write_all(head.as_bytes())).await?
}

/// A slow client may take as long as it needs. One that stops reading is dropped.
async fn send_body(client: &TcpStream, file: &File, len: u64) -> io::Result<()> {
    let mut sent = Sent::default();
    loop {
        let before = sent.bytes;
        match time::timeout(PATIENCE, client.send_file_tracked(file, ..len, &mut sent)).await {
            Err(_) if sent.bytes > before => {}
            outcome => return outcome?,
        }
    }
}

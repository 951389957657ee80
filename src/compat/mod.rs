//! Other crates' traits, and an HTTP server.
//!
//! | feature | what it adds |
//! |---|---|
//! | none | the `futures-io` traits on every byte stream, and `Stream` for listeners, intervals, signals and channels |
//! | `tokio` | tokio's `AsyncRead` and `AsyncWrite` on every byte stream, without tokio's runtime |
//! | `hyper` | `compat::hyper`: the I/O, executor and timer that hyper asks of a runtime |
//! | `serve` | `compat::serve`: HTTP/1 and HTTP/2 for any tower service, such as an axum router |
//! | `rustls` | TLS for that server |

#[cfg(feature = "hyper")]
pub mod hyper;
#[cfg(feature = "serve")]
pub mod serve;
mod streams;
#[cfg(feature = "tokio")]
mod tokio;
#[cfg(any(feature = "hyper", feature = "tokio"))]
mod uninit;

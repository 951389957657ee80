//! The runtimes under test, each behind the same small trait.
//!
//! [`Runtime`] is that trait. The other traits add operations that only some runtimes have.

mod compio;
mod files;
mod glommio;
mod may;
mod monoio;
mod onbeat_async;
mod onbeat_fiber;
mod onbeat_step;
mod primitives;
mod runtime;
mod servers;
mod smol;
mod tasks;
pub mod threads;
mod tokio;
pub mod workers;

pub use self::compio::Compio;
pub use self::files::Files;
pub use self::glommio::Glommio;
pub use self::may::May;
pub use self::monoio::Monoio;
pub use self::onbeat_async::OnbeatAsync;
pub use self::onbeat_fiber::OnbeatFiber;
pub use self::onbeat_step::OnbeatStep;
pub use self::primitives::Primitives;
pub use self::runtime::{Runtime, TaskClass, Tuning};
pub use self::servers::Servers;
pub use self::smol::Smol;
pub use self::tasks::Tasks;
pub use self::tokio::Tokio;

//! Signals' names and numbers.

use std::fmt;

/// A kind of signal. A constant exists only on the platforms that have its signal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Signal(i32);

impl Signal {
    /// The signal with this number, such as a real-time one. It is checked when it is used.
    pub const fn from_raw(number: i32) -> Self {
        Self(number)
    }

    /// The system's number for it.
    pub const fn as_raw(self) -> i32 {
        self.0
    }
}

macro_rules! define {
    ($($(#[$doc:meta])* $constant:ident = $number:expr, $name:literal;)*) => {
        impl Signal {
            $($(#[$doc])* pub const $constant: Self = Self($number);)*
        }

        impl fmt::Display for Signal {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$constant => f.write_str($name),)*
                    Self(number) => write!(f, "signal {number}"),
                }
            }
        }
    };
}
crate::sys::signal::named_signals!(define);

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

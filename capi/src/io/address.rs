//! Socket addresses.

use std::ffi::{c_char, c_int};
use std::net::SocketAddr;
#[cfg(unix)]
use std::{ffi::OsStr, os::unix::ffi::OsStrExt, os::unix::net::SocketAddr as UnixAddr};
use std::{io, mem, ptr};

use socket2::{SockAddr, SockAddrStorage};

use crate::error::{Error, Result, ffi_status, ffi_value};
use crate::sys::{sockaddr_storage, socklen_t};
use crate::{raw, wait};

const UNIX_PREFIX: &str = "unix:";

/// An IPv4, IPv6 or Unix address. Its fields suit the system's own socket calls.
#[repr(C)]
pub struct onbeat_address {
    /// The address.
    storage: sockaddr_storage,
    /// How many bytes of `storage` it takes.
    length: socklen_t,
}

pub(crate) enum Address {
    Ip(SocketAddr),
    #[cfg(unix)]
    Unix(UnixAddr),
}

impl Address {
    pub(crate) fn read(given: Option<&onbeat_address>) -> Result<Self> {
        const UNKNOWN: Error =
            Error::Message(-libc::EAFNOSUPPORT, "not an IP address or a Unix path");

        let raw = raw::required(given)?.to_raw()?;
        #[cfg(unix)]
        if let Some(path) = path_of(&raw) {
            return Ok(Self::Unix(UnixAddr::from_pathname(OsStr::from_bytes(path))?));
        }
        raw.as_socket().map(Self::Ip).ok_or(UNKNOWN)
    }

    /// Writes the address to an optional out parameter. An unnamed Unix socket gets the empty path.
    pub(crate) fn write_out(self, out: Option<&mut onbeat_address>) -> io::Result<()> {
        let Some(out) = out else { return Ok(()) };
        *out = match self {
            Self::Ip(address) => SockAddr::from(address),
            #[cfg(unix)]
            Self::Unix(address) => SockAddr::unix(address.as_pathname().unwrap_or("".as_ref()))?,
        }
        .into();
        Ok(())
    }
}

/// Returns the path of a Unix address, up to its first zero byte, as C programs often pass the
/// length of the whole struct.
#[cfg(unix)]
fn path_of(raw: &SockAddr) -> Option<&[u8]> {
    raw.as_pathname()?.as_os_str().as_bytes().split(|&byte| byte == 0).next()
}

impl onbeat_address {
    pub(crate) fn to_raw(&self) -> Result<SockAddr> {
        if !(size_of::<u16>()..=size_of::<sockaddr_storage>()).contains(&(self.length as usize)) {
            return Err(Error::invalid("the address has an impossible length"));
        }
        let mut storage = SockAddrStorage::zeroed();
        // SAFETY: `SockAddrStorage` wraps a `sockaddr_storage`, and the length is within it. The
        // system checks that the length suits the family.
        unsafe {
            *storage.view_as() = self.storage;
            Ok(SockAddr::new(storage, self.length))
        }
    }
}

impl From<SockAddr> for onbeat_address {
    fn from(raw: SockAddr) -> Self {
        // SAFETY: all zeros is a valid `sockaddr_storage`, and every address fits in one.
        unsafe {
            let mut address = Self { storage: mem::zeroed(), length: raw.len() };
            let storage = (&raw mut address.storage).cast::<u8>();
            ptr::copy_nonoverlapping(raw.as_ptr().cast(), storage, raw.len() as usize);
            address
        }
    }
}

/// Reads "127.0.0.1:80", "[::1]:80" or "unix:/path". It looks up no name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_address_parse(
    text: *const c_char,
    address: Option<&mut onbeat_address>,
) -> c_int {
    const MALFORMED: Error = Error::invalid("an address is IPV4:PORT, [IPV6]:PORT or unix:PATH");

    ffi_status(|| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let text = unsafe { raw::text(text) }?;
        let parsed: SockAddr = match text.to_bytes().strip_prefix(UNIX_PREFIX.as_bytes()) {
            #[cfg(unix)]
            Some(path) => SockAddr::unix(OsStr::from_bytes(path))?,
            #[cfg(windows)]
            Some(_) => return Err(Error::os(libc::EAFNOSUPPORT)),
            None => text.to_string_lossy().parse::<SocketAddr>().or(Err(MALFORMED))?.into(),
        };
        *raw::required(address)? = parsed.into();
        Ok(())
    })
}

/// Writes an address as onbeat_address_parse reads it, and returns its length. If it does not fit
/// in `size` bytes with its terminator, that is -ERANGE. 128 are always enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_address_format(
    address: Option<&onbeat_address>,
    text: *mut c_char,
    size: usize,
) -> c_int {
    ffi_value(|| {
        let raw = raw::required(address)?.to_raw()?;
        let formatted = match raw.as_socket() {
            Some(address) => address.to_string().into_bytes(),
            #[cfg(unix)]
            None if raw.is_unix() => {
                [UNIX_PREFIX.as_bytes(), path_of(&raw).unwrap_or_default()].concat()
            }
            None => return Err(Error::os(libc::EAFNOSUPPORT)),
        };
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let text = unsafe { raw::items_mut(text.cast::<u8>(), size) }?;
        *text.get_mut(formatted.len()).ok_or(Error::os(libc::ERANGE))? = 0;
        text[..formatted.len()].copy_from_slice(&formatted);
        Ok(formatted.len() as c_int)
    })
}

/// Looks up `host` on a helper thread. Stores up to `count` addresses, and returns how many.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_resolve(
    host: *const c_char,
    port: u16,
    addresses: *mut onbeat_address,
    count: usize,
    timeout: i64,
) -> c_int {
    ffi_value(|| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let (host, slots) = unsafe { (raw::text(host)?, raw::items_mut(addresses, count)?) };
        let host = host.to_str().or(Err(Error::invalid("the host name is not UTF-8")))?;
        let found = wait::block_on(timeout, onbeat::net::lookup_host((host, port)))??;
        let mut stored = 0;
        for (slot, address) in slots.iter_mut().zip(found) {
            *slot = SockAddr::from(address).into();
            stored += 1;
        }
        Ok(stored)
    })
}

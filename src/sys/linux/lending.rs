//! Lending an open file to another process. The socket has a name but no path, so it is in reach of a process
//! that has another user, another root or another `/tmp`.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;
use std::{mem, ptr};

/// Somebody may have stopped the lender.
const PATIENCE: Duration = Duration::from_secs(10);

/// The control message that carries one descriptor.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    descriptor: c_int,
}

// SAFETY: it only computes a length.
const RIGHTS_LENGTH: usize = unsafe { libc::CMSG_LEN(size_of::<c_int>() as u32) } as usize;

/// Whom to answer.
pub struct Borrower {
    address: libc::sockaddr_un,
    length: libc::socklen_t,
}

pub struct Lender(UnixDatagram);

impl Lender {
    pub fn bind(name: &str) -> io::Result<Lender> {
        UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name)?).map(Lender)
    }

    /// Waits for a request, and returns its length. That is 0 after [`Lender::close`].
    pub fn receive(&self, request: &mut [u8]) -> io::Result<(usize, Borrower)> {
        // SAFETY: all zeros is a valid address.
        let mut from = Borrower { address: unsafe { mem::zeroed() }, length: size_of::<libc::sockaddr_un>() as _ };
        let (buffer, room, address) = (request.as_mut_ptr().cast(), request.len(), (&raw mut from.address).cast());
        // SAFETY: both buffers have the lengths that are given.
        let mut receive = || unsafe { libc::recvfrom(self.0.as_raw_fd(), buffer, room, 0, address, &mut from.length) };
        Ok((until_uninterrupted(|| checked(receive()))?, from))
    }

    /// Never waits: a borrower that has gone misses its answer.
    pub fn answer(&self, borrower: &Borrower, answer: &[u8], file: Option<&File>) {
        let mut text = libc::iovec { iov_base: answer.as_ptr().cast_mut().cast(), iov_len: answer.len() };
        // SAFETY: all zeros is valid for both.
        let (mut message, mut rights): (libc::msghdr, Rights) = unsafe { mem::zeroed() };
        (message.msg_name, message.msg_namelen) = (ptr::from_ref(&borrower.address).cast_mut().cast(), borrower.length);
        (message.msg_iov, message.msg_iovlen) = (&mut text, 1);
        if let Some(file) = file {
            (rights.header.cmsg_level, rights.header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
            (rights.header.cmsg_len, rights.descriptor) = (RIGHTS_LENGTH, file.as_raw_fd());
            (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), size_of::<Rights>());
        }
        // SAFETY: the message points at locals and arguments, which the call only reads.
        unsafe { libc::sendmsg(self.0.as_raw_fd(), &message, libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL) };
    }

    pub fn close(&self) {
        let _ = self.0.shutdown(Shutdown::Read);
    }
}

/// Sends `request` to the lender of that name, and fills `answer`. It does not allocate.
pub fn borrow(lender: &str, request: &[u8], answer: &mut [u8]) -> io::Result<Option<File>> {
    // For the empty path the kernel makes up a name, to which the answer can go.
    let socket = UnixDatagram::bind("")?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    socket.connect_addr(&SocketAddr::from_abstract_name(lender)?)?;
    until_uninterrupted(|| socket.send(request))?;

    let mut text = libc::iovec { iov_base: answer.as_mut_ptr().cast(), iov_len: answer.len() };
    // SAFETY: all zeros is valid for both.
    let (mut message, mut rights): (libc::msghdr, Rights) = unsafe { mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (&mut text, 1);
    (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), RIGHTS_LENGTH);
    until_uninterrupted(|| {
        // SAFETY: the message points at buffers of the lengths that it gives.
        checked(unsafe { libc::recvmsg(socket.as_raw_fd(), &mut message, libc::MSG_CMSG_CLOEXEC) })
    })?;
    if rights.header.cmsg_type == libc::SCM_RIGHTS && rights.header.cmsg_len == RIGHTS_LENGTH {
        // SAFETY: the kernel has just opened this descriptor for us.
        return Ok(Some(unsafe { File::from_raw_fd(rights.descriptor) }));
    }
    // That is how the kernel says that it had no free number for the descriptor.
    if message.msg_flags & libc::MSG_CTRUNC != 0 {
        return Err(io::Error::from_raw_os_error(libc::EMFILE));
    }
    Ok(None)
}

fn checked(length: isize) -> io::Result<usize> {
    usize::try_from(length).map_err(|_| io::Error::last_os_error())
}

fn until_uninterrupted(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

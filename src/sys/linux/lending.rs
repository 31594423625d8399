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

/// The control message that names the sender.
#[repr(C)]
struct Credentials {
    header: libc::cmsghdr,
    sender: libc::ucred,
}

/// Whom to answer.
pub struct Borrower {
    /// In the lender's namespace. It is 0 if the process has none there.
    pub pid: u32,
    address: libc::sockaddr_un,
    length: libc::socklen_t,
}

pub struct Lender(UnixDatagram);

impl Lender {
    pub fn bind(name: &str) -> io::Result<Lender> {
        let (socket, on) = (UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name)?)?, 1 as c_int);
        let (value, length) = ((&raw const on).cast(), size_of::<c_int>() as _);
        // SAFETY: the value has the length that is given.
        unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PASSCRED, value, length) };
        Ok(Lender(socket))
    }

    /// Waits for a request, and returns its length. That is 0 after [`Lender::close`].
    pub fn receive(&self, request: &mut [u8]) -> io::Result<(usize, Borrower)> {
        let mut text = libc::iovec { iov_base: request.as_mut_ptr().cast(), iov_len: request.len() };
        // SAFETY: all zeros is valid for all three.
        let (mut message, mut address, mut credentials): (libc::msghdr, libc::sockaddr_un, Credentials) =
            unsafe { mem::zeroed() };
        (message.msg_name, message.msg_namelen) = ((&raw mut address).cast(), size_of_val(&address) as _);
        (message.msg_iov, message.msg_iovlen) = (&mut text, 1);
        (message.msg_control, message.msg_controllen) = ((&raw mut credentials).cast(), size_of::<Credentials>());
        // SAFETY: the message points at buffers of the lengths that it gives.
        let length = until_uninterrupted(|| checked(unsafe { libc::recvmsg(self.0.as_raw_fd(), &mut message, 0) }))?;
        let pid = if credentials.header.cmsg_type == libc::SCM_CREDENTIALS { credentials.sender.pid } else { 0 };
        Ok((length, Borrower { pid: pid as u32, address, length: message.msg_namelen }))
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

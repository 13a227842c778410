//! A socket that refuses to send once this replica has stopped being the leader.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{self, Connected};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

/// Returns whether anything may be sent at this moment.
pub type Gate = Arc<dyn Fn() -> bool + Send + Sync>;

pub struct Gated {
    pub socket: TokioIo<TcpStream>,
    pub gate: Gate,
}

impl Gated {
    fn writable_socket(&mut self) -> io::Result<Pin<&mut TokioIo<TcpStream>>> {
        if (self.gate)() { Ok(Pin::new(&mut self.socket)) } else { Err(io::Error::other("not the leader")) }
    }
}

impl Read for Gated {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: ReadBufCursor) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl Write for Gated {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.writable_socket()?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.writable_socket()?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

impl connect::Connection for Gated {
    fn connected(&self) -> Connected {
        self.socket.connected()
    }
}

//! Sends a call in one write.
//!
//! hyper queues a request's body only after the connection has taken its headers, and the connection
//! flushes what it has at once. The shard would be woken for the headers, and again for the body.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};

/// A stream that lets the other tasks have a turn before it flushes.
pub struct Corked<S> {
    stream: BufWriter<S>,
    has_yielded: bool,
}

impl<S: AsyncWrite> Corked<S> {
    pub fn new(stream: S) -> Self {
        Self {
            stream: BufWriter::new(stream),
            has_yielded: false,
        }
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Corked<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.has_yielded && !self.stream.buffer().is_empty() {
            self.has_yielded = true;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let flushed = Pin::new(&mut self.stream).poll_flush(cx);
        self.has_yielded = flushed.is_pending();
        flushed
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Corked<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    #[test]
    fn what_follows_the_first_flush_leaves_with_what_came_before() {
        let cx = &mut Context::from_waker(Waker::noop());
        let mut corked = Corked::new(Vec::new());
        for sent_before in ["", "headers body"] {
            assert!(Pin::new(&mut corked).poll_write(cx, b"headers ").is_ready());
            assert!(Pin::new(&mut corked).poll_flush(cx).is_pending());
            assert!(Pin::new(&mut corked).poll_write(cx, b"body").is_ready());
            assert_eq!(corked.stream.get_ref(), sent_before.as_bytes());
            assert!(Pin::new(&mut corked).poll_flush(cx).is_ready());
        }
        assert_eq!(corked.stream.get_ref(), b"headers bodyheaders body");
        // With nothing to send there is nothing to wait for.
        assert!(Pin::new(&mut corked).poll_flush(cx).is_ready());
    }
}

use std::io;
use std::net::Ipv4Addr;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::free_port;

/// A TCP proxy between two loopback ports that fails on request. It runs on the caller's runtime.
pub struct Proxy {
    port: u16,
    link: watch::Sender<Link>,
    _listener: AbortOnDropHandle<()>,
}

#[derive(Clone, Copy, Default)]
struct Link {
    mode: Mode,
    /// A connection lasts until this changes.
    cuts: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Open,
    Silent,
    Refusing,
}

impl Proxy {
    pub async fn start(upstream_port: u16) -> Result<Self> {
        let port = free_port();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let (link, changes) = watch::channel(Link::default());
        let task = tokio::spawn(accept(listener, upstream_port, changes));
        Ok(Self { port, link, _listener: AbortOnDropHandle::new(task) })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Closes every open connection. Clients can connect again at once.
    pub fn cut(&self) {
        self.link.send_modify(|link| link.cuts += 1);
    }

    /// Closes every open connection, and every new one until [`Self::heal`].
    pub fn refuse(&self) {
        self.link.send_modify(|link| link.mode = Mode::Refusing);
        self.cut();
    }

    /// Accepts and keeps connections, but passes nothing until [`Self::heal`].
    pub fn blackhole(&self) {
        self.link.send_modify(|link| link.mode = Mode::Silent);
    }

    /// Passes traffic again. Bytes that were held up arrive late, as after a real partition.
    pub fn heal(&self) {
        self.link.send_modify(|link| link.mode = Mode::Open);
    }
}

async fn accept(listener: TcpListener, upstream_port: u16, link: watch::Receiver<Link>) {
    while let Ok((client, _)) = listener.accept().await {
        let Link { mode, cuts } = *link.borrow();
        if mode == Mode::Refusing {
            continue;
        }
        let connection = connect(client, upstream_port, link.clone());
        let mut link = link.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = link.wait_for(|link| link.cuts != cuts) => {}
                _ = connection => {}
            }
        });
    }
}

async fn connect(mut client: TcpStream, upstream_port: u16, link: watch::Receiver<Link>) -> io::Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, upstream_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.split();
    let (from_server, to_server) = server.split();
    tokio::try_join!(pump(from_client, to_server, link.clone()), pump(from_server, to_client, link))?;
    Ok(())
}

async fn pump(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, mut link: watch::Receiver<Link>) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        // A black hole also hides that the other side has gone.
        let read = from.read(&mut buffer).await;
        link.wait_for(|link| link.mode == Mode::Open).await.map_err(io::Error::other)?;
        match read? {
            0 => return to.shutdown().await,
            length => to.write_all(&buffer[..length]).await?,
        }
    }
}

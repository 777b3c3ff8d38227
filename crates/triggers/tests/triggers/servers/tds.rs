//! A stand-in for SQL Server: the parts of the TDS 7.4 protocol that a query needs.

use std::{
    io::{self, Read, Write},
    net::TcpStream,
    sync::Arc,
};

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tokio::sync::watch;

use super::PASSWORD;
use crate::{clouds::entra, server::Server};

const REPLY: u8 = 0x04;
const ATTENTION: u8 = 0x06;
const PRELOGIN: u8 = 0x12;

const LOGGED_IN: [u8; 13] = [0xad, 10, 0, 1, 0x74, 0, 0, 4, 0, 16, 0, 0, 0];
const ROUTING: u8 = 20;

const ENCRYPT_OFF: u8 = 0;
const ENCRYPT_NOT_SUPPORTED: u8 = 2;

/// What a query gives, by a word in it. A query with no such word runs until it is cancelled.
const RESULTS: [(&str, &[Option<&str>]); 4] = [
    ("three", &[Some("3"), Some("9")]),
    ("none", &[]),
    ("null", &[None]),
    ("text", &[Some("many")]),
];

/// How many of each the server was sent.
#[derive(Default)]
pub struct Seen {
    pub logins: usize,
    pub cancels: usize,
}

pub async fn start(mut tls: ServerConfig) -> (Server, watch::Receiver<Seen>) {
    tls.send_tls13_tickets = 0;
    let (tls, (log, seen)) = (Arc::new(tls), watch::channel(Seen::default()));
    let server = Server::tcp(move |stream| {
        let (stream, tls, log) = (stream.into_std().unwrap(), tls.clone(), log.clone());
        async { _ = tokio::task::spawn_blocking(move || converse(stream, tls, &log)).await }
    });
    (server.await, seen)
}

/// A server that hands each client on to another, as Azure's gateway does. It has no TLS.
pub async fn gateway(host: &'static str, port: u16) -> Server {
    let hand_on = move |mut tcp: TcpStream| {
        greet(&mut tcp)?;
        receive(&mut tcp)?;
        let length = (host.len() as u16).to_le_bytes();
        let route = [&[0][..], &port.to_le_bytes(), &length, &utf16(host)].concat();
        let change = [vec![ROUTING], sized(&route), sized(&[])].concat();
        let reply = [&LOGGED_IN[..], &[0xe3], &sized(&change), &done(0)].concat();
        send(&mut tcp, REPLY, &reply)
    };
    Server::tcp(move |stream| {
        let stream = stream.into_std().unwrap();
        async move { _ = tokio::task::spawn_blocking(move || hand_on(stream)).await }
    })
    .await
}

/// Agrees to the encryption that the client asks for, and returns it.
fn greet(tcp: &mut TcpStream) -> io::Result<u8> {
    tcp.set_nonblocking(false)?;
    let hello = receive(tcp)?.1;
    let option = hello.chunks(5).find(|option| option[0] == 1).unwrap();
    let encryption = hello[usize::from(option[2])];
    let reply = [
        0, 0, 11, 0, 6, 1, 0, 17, 0, 1, 0xff, 16, 0, 0, 0, 0, 0, encryption,
    ];
    send(tcp, REPLY, &reply)?;
    Ok(encryption)
}

fn converse(
    mut tcp: TcpStream,
    tls: Arc<ServerConfig>,
    log: &watch::Sender<Seen>,
) -> io::Result<()> {
    let encryption = greet(&mut tcp)?;
    if encryption == ENCRYPT_NOT_SUPPORTED {
        return serve(&receive(&mut tcp)?.1, tcp, log);
    }
    // The handshake travels inside packets, and from then on the packets inside TLS.
    let mut session = ServerConnection::new(tls).map_err(io::Error::other)?;
    while session.is_handshaking() {
        session.read_tls(&mut &receive(&mut tcp)?.1[..])?;
        session.process_new_packets().map_err(io::Error::other)?;
        let mut flight = Vec::new();
        while session.wants_write() {
            session.write_tls(&mut flight)?;
        }
        if !flight.is_empty() {
            send(&mut tcp, PRELOGIN, &flight)?;
        }
    }
    let mut secure = StreamOwned::new(session, tcp);
    let login = receive(&mut secure)?.1;
    match encryption {
        ENCRYPT_OFF => serve(&login, secure.sock, log),
        _ => serve(&login, secure, log),
    }
}

fn serve(login: &[u8], mut link: impl Read + Write, log: &watch::Sender<Seen>) -> io::Result<()> {
    log.send_modify(|seen| seen.logins += 1);
    let number = |at: usize| usize::from(u16::from_le_bytes([login[at], login[at + 1]]));
    let field = |at| &login[number(at)..][..number(at + 2) * 2];
    let password: Vec<_> = field(44)
        .iter()
        .map(|byte| (byte ^ 0xa5).rotate_left(4))
        .collect();
    let token = utf16(&entra::token("https://database.windows.net"));
    let has_token = login.windows(token.len()).any(|bytes| bytes == token);
    if !has_token
        && (field(40), &*password, field(68)) != (&*utf16("sa"), &*utf16(PASSWORD), &*utf16("shop"))
    {
        return send(&mut link, REPLY, &error(18456, "Login failed for user."));
    }
    send(&mut link, REPLY, &[&LOGGED_IN[..], &done(0)].concat())?;
    loop {
        let (kind, request) = receive(&mut link)?;
        let has = |word| {
            request
                .windows(utf16(word).len())
                .any(|bytes| bytes == utf16(word))
        };
        if kind == ATTENTION {
            log.send_modify(|seen| seen.cancels += 1);
            send(&mut link, REPLY, &done(0x20))?;
        } else if has("missing") {
            send(&mut link, REPLY, &error(208, "Invalid object name."))?;
        } else if let Some((_, rows)) = RESULTS.iter().find(|(word, _)| has(word)) {
            send(&mut link, REPLY, &table(rows))?;
        }
    }
}

/// One column with no name: an `int`, unless a cell is not one, and then an `nvarchar`.
fn table(rows: &[Option<&str>]) -> Vec<u8> {
    let is_text = rows
        .iter()
        .flatten()
        .any(|cell| cell.parse::<i32>().is_err());
    let kind: &[u8] = if is_text {
        &[0xe7, 64, 0, 9, 4, 0xd0, 0, 0x34]
    } else {
        &[0x26, 4]
    };
    let mut bytes = [&[0x81, 1, 0, 0, 0, 0, 0, 1, 0], kind, &[0]].concat();
    for row in rows {
        bytes.push(0xd1);
        bytes.extend(match row {
            None => vec![0],
            Some(text) if is_text => sized(&utf16(text)),
            Some(text) => [&[4], &text.parse::<i32>().unwrap().to_le_bytes()[..]].concat(),
        });
    }
    [bytes, done(0)].concat()
}

fn error(code: u32, message: &str) -> Vec<u8> {
    let length = (message.len() as u16).to_le_bytes();
    let body = [
        &code.to_le_bytes()[..],
        &[1, 14],
        &length,
        &utf16(message),
        &[0; 6],
    ]
    .concat();
    [vec![0xaa], sized(&body), done(2)].concat()
}

fn done(status: u8) -> Vec<u8> {
    [&[0xfd, status][..], &[0; 11]].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_le_bytes(), bytes].concat()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn receive(link: &mut impl Read) -> io::Result<(u8, Vec<u8>)> {
    let mut head = [0; 8];
    link.read_exact(&mut head)?;
    let mut body = vec![0; usize::from(u16::from_be_bytes([head[2], head[3]])) - head.len()];
    link.read_exact(&mut body)?;
    Ok((head[0], body))
}

fn send(link: &mut impl Write, kind: u8, body: &[u8]) -> io::Result<()> {
    let [high, low] = (body.len() as u16 + 8).to_be_bytes();
    link.write_all(&[&[kind, 1, high, low, 0, 0, 1, 0], body].concat())?;
    link.flush()
}

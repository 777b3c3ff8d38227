//! The operator's Azure token reaches a database only over TLS that is verified in full.

use std::{io, sync::Arc};

use anyhow::Result;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
};
use tokio_rustls::TlsAcceptor;

use super::tds;
use crate::{
    authority::Authority,
    clouds::entra::{self, Entra},
    server::Server,
    spec::Spec,
};

const UNVERIFIED: &str = "without TLS that the operator's own roots verify";

/// Both namespaces have a grant, and the loopback is listed. Only the returned authority is trusted.
async fn operator() -> (Entra, Authority) {
    let (entra, authority) = (Entra::start().await, Authority::new("company"));
    entra.configure(|it| {
        it.cloud.identity_grants = vec!["shop=operator".into(), "blog=operator".into()];
        it.cloud.identity_hosts = vec!["clouds".into(), "127.0.0.1".into()];
        it.extra_roots.push(authority.der());
    });
    (entra, authority)
}

/// Speaks PostgreSQL's protocol as far as asking for the password, which it keeps.
async fn password_keeper(authority: &Authority) -> (Server, watch::Receiver<String>) {
    async fn ask(
        mut tcp: TcpStream,
        tls: TlsAcceptor,
        kept: watch::Sender<String>,
    ) -> io::Result<()> {
        tcp.read_exact(&mut [0; 8]).await?;
        tcp.write_all(b"S").await?;
        let mut link = tls.accept(tcp).await?;
        let mut startup = vec![0; link.read_u32().await? as usize - 4];
        link.read_exact(&mut startup).await?;
        link.write_all(b"R\0\0\0\x08\0\0\0\x03").await?;
        link.read_u8().await?;
        let mut password = vec![0; link.read_u32().await? as usize - 5];
        link.read_exact(&mut password).await?;
        kept.send_replace(String::from_utf8_lossy(&password).into());
        Ok(())
    }

    let tls = TlsAcceptor::from(Arc::new(authority.issue("127.0.0.1").server(None)));
    let (kept, seen) = watch::channel(String::new());
    let server = Server::tcp(move |tcp| {
        let asking = ask(tcp, tls.clone(), kept.clone());
        async { drop(asking.await) }
    });
    (server.await, seen)
}

#[tokio::test]
async fn postgresql_verifies_the_server_in_full_whatever_the_trigger_asks() -> Result<()> {
    let ((_entra, company), own) = (operator().await, Authority::new("blog"));
    let (allowed, given) = password_keeper(&company).await;
    let (listener, overheard) = password_keeper(&own).await;
    let trigger = |address: &str, options: &str| {
        Spec::new("postgresql")
            .and(&[("query", "q"), ("targetQueryValue", "1")])
            .auth("connection", &format!("postgres://u@{address}/d?{options}"))
            .identity("azure-workload")
    };
    let blog = |options| trigger(listener.address(), options).namespace("blog");
    for options in ["", "sslmode=prefer", "sslmode=require", "sslmode=verify-ca"] {
        blog(options).fails("certificate").await?;
    }
    blog("sslmode=disable").refused(UNVERIFIED);
    (blog("sslmode=verify-full").auth("ca", &own.pem())).refused(UNVERIFIED);
    (blog("sslmode=verify-full").with("unsafeSsl", "true")).refused(UNVERIFIED);
    assert_eq!(*overheard.borrow(), "");

    trigger(allowed.address(), "sslmode=require").error().await;
    let token = entra::token("https://ossrdbms-aad.database.windows.net");
    assert_eq!(*given.borrow(), token);
    // These two are never read.
    trigger("shop.postgres.database.azure.com", "sslmode=require").built();
    trigger("shop.database.windows.net", "sslmode=require").refused("may not be sent");
    Ok(())
}

#[tokio::test]
async fn sql_server_gets_no_token_if_the_trigger_weakens_its_verification() -> Result<()> {
    let ((_entra, company), own) = (operator().await, Authority::new("blog"));
    let (allowed, _) = tds::start(company.issue("127.0.0.1").server(None)).await;
    let (listener, _) = tds::start(own.issue("127.0.0.1").server(None)).await;
    let trigger = |address: &str, options: &str| {
        let text = format!("Server={};{options}", address.replace(':', ","));
        Spec::new("mssql")
            .and(&[("query", "three"), ("targetValue", "2")])
            .auth("connectionString", &text)
            .identity("azure-workload")
    };
    let blog = |options| trigger(listener.address(), options).namespace("blog");
    for options in [
        "encrypt=disable",
        "encrypt=true;TrustServerCertificate=true",
        "encrypt=true;hostNameInCertificate=blog.invalid",
    ] {
        blog(options).refused(UNVERIFIED);
    }
    (blog("encrypt=true").auth("ca", &own.pem())).refused(UNVERIFIED);
    assert_eq!(listener.log().accepted, 0);
    blog("encrypt=true").fails("certificate").await?;

    assert_eq!(
        trigger(allowed.address(), "encrypt=true").value().await?,
        3.0
    );
    // This one is never read.
    trigger("shop.database.windows.net", "encrypt=true").built();
    Ok(())
}

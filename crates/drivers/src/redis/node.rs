//! A connection to one Redis server.

use redis::{AsyncConnectionConfig, FromRedisValue, RedisError, aio::MultiplexedConnection};
use shoal_backend::{ErrorKind, ReadError, Secret, net::Dialer, params::Value};
use shoal_triggers::plan::redis::{Address, Login};
use tokio_util::task::AbortOnDropHandle;

pub struct Redirect {
    pub to: Address,
    /// The key's slot is on the move, and its new node answers only after `ASKING`.
    pub asking: bool,
}

pub struct Node {
    pub address: Address,
    link: MultiplexedConnection,
    _task: AbortOnDropHandle<()>,
    pub asking: bool,
    /// Where the last error pointed to.
    pub redirect: Option<Redirect>,
}

impl Node {
    pub async fn open(
        dialer: &Dialer,
        address: &Address,
        login: &Login,
    ) -> Result<Self, ReadError> {
        let stream = dialer.open_capped(address).await?;
        let silent = redis::RedisConnectionInfo::default().set_skip_set_lib_name();
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (link, task) = MultiplexedConnection::new_with_config(&silent, stream, config)
            .await
            .map_err(|error| ReadError::transport(address, &error))?;
        let mut node = Self {
            address: address.clone(),
            link,
            _task: AbortOnDropHandle::new(tokio::spawn(task)),
            asking: false,
            redirect: None,
        };
        if let Some(password) = &login.password {
            let username = login.username.as_ref().map_or("default", Secret::expose);
            let mut outcome = node
                .call::<()>(&["AUTH", username, password.expose()])
                .await;
            // Before Redis 6 there are no users.
            if login.username.is_none()
                && outcome
                    .as_ref()
                    .is_err_and(|it| it.kind() == ErrorKind::Reply)
            {
                outcome = node.call(&["AUTH", password.expose()]).await;
            }
            // A server that does not know the command repeats its arguments.
            outcome.map_err(|error| match error.kind() {
                ErrorKind::Connect | ErrorKind::Tls => error,
                _ => {
                    let message = format!("{address} refused the username or password");
                    ReadError::new(ErrorKind::Auth, message)
                }
            })?;
        } else {
            // A server that hangs then fails here, where the next address gets its turn.
            match node.call::<()>(&["PING"]).await {
                Err(error) if error.kind() != ErrorKind::Reply => return Err(error),
                _ => {}
            }
        }
        if login.database != 0 {
            (node.call::<()>(&["SELECT", &login.database.to_string()])).await?;
        }
        Ok(node)
    }

    pub async fn call<T: FromRedisValue>(&mut self, words: &[&str]) -> Result<T, ReadError> {
        self.query(words)
            .await
            .map_err(|error| self.explain(&error))
    }

    /// Like [`call`](Self::call), with `None` for the error that has this `code`.
    pub async fn call_unless<T: FromRedisValue>(
        &mut self,
        code: &str,
        words: &[&str],
    ) -> Result<Option<T>, ReadError> {
        match self.query(words).await {
            Ok(reply) => Ok(Some(reply)),
            Err(error) if error.code() == Some(code) => Ok(None),
            Err(error) => Err(self.explain(&error)),
        }
    }

    async fn query<T: FromRedisValue>(&mut self, words: &[&str]) -> Result<T, RedisError> {
        if self.asking {
            redis::cmd("ASKING").exec_async(&mut self.link).await?;
        }
        let mut command = redis::Cmd::new();
        command.arg(words).query_async(&mut self.link).await
    }

    fn explain(&mut self, error: &RedisError) -> ReadError {
        let address = &self.address;
        let Some(code) = error.code() else {
            return ReadError::transport(address, error);
        };
        self.redirect = error.redirect_node().and_then(|(to, _slot)| {
            // A node that does not know the host means its own.
            let (host, port) = to.rsplit_once(':')?;
            let host = if host.is_empty() { &address.host } else { host };
            let to = Address::of(host, Some(u16::parse(port).ok()?)).ok()?;
            let asking = code == "ASK";
            Some(Redirect { to, asking })
        });
        let kind = match code {
            "NOAUTH" | "WRONGPASS" => ErrorKind::Auth,
            "LOADING" | "MASTERDOWN" | "CLUSTERDOWN" => ErrorKind::Connect,
            _ => ErrorKind::Reply,
        };
        let detail = error.detail().unwrap_or_default();
        ReadError::new(kind, format!("{address} answered {code} {detail}"))
    }
}

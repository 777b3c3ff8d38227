//! Reads time series through Cloud Monitoring's `projects.timeSeries.list`.

use std::{collections::HashSet, sync::Arc, time::Duration};

use http::{Method, StatusCode};
use jiff::Timestamp;
use serde::Deserialize;
use url::Url;

use super::{
    Point,
    credentials::Identity,
    series::{Page, Status},
    throttle::Throttle,
    tokens::Tokens,
};
use crate::{
    Backends, ConfigError, ErrorKind, ReadError, Secret,
    flights::Flights,
    http::{Address, Client, Endpoint, Reply, Request},
    params::{Invalid, Value},
};

const MAX_PAGES: usize = 20;
const POINTS_PER_PAGE: &str = "1000";

/// A project's id, safe as a segment of a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Project(String);

impl Value for Project {
    fn format() -> String {
        "project id".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        // Old projects are named like `example.com:shop`.
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-.:".contains(c);
        let starts_well = text.starts_with(|c: char| c.is_ascii_lowercase());
        if starts_well && text.len() <= 255 && text.chars().all(allowed) {
            Ok(Self(text.into()))
        } else {
            Err("must be a project's id, such as my-project".into())
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    /// Fields, such as `metric.type`, and the text that each must equal.
    pub equal: Vec<(&'static str, String)>,
    /// How far back to look.
    pub horizon: Duration,
    /// Asks for each series' change over periods of this length. Google refuses it for a gauge.
    pub delta: Option<Duration>,
    /// Whether the first series is enough.
    pub first_only: bool,
}

/// One identity's view of one project, so a project that is over its quota pauses no other.
pub(crate) struct Monitoring {
    address: Address,
    /// `None` for the identity's own.
    project: Option<Project>,
    tokens: Arc<Tokens>,
    client: Arc<Client>,
    throttle: Throttle,
    flights: Flights<Query, Result<Arc<[Point]>, ReadError>>,
}

impl Monitoring {
    pub fn shared(
        identity: Identity,
        project: Option<Project>,
        backends: &Backends,
    ) -> Result<Arc<Self>, ConfigError> {
        backends.shared((identity, project), |(identity, project)| {
            let address =
                Address::parse(&backends.settings().gcp_monitoring_url).map_err(|why| {
                    ConfigError::new(format!("the operator's Cloud Monitoring address {why}"))
                })?;
            Ok(Self {
                project: project.clone(),
                tokens: Tokens::shared(identity.clone(), backends)?,
                client: Endpoint::new(&address).client(backends)?,
                address,
                throttle: Throttle::default(),
                flights: Flights::default(),
            })
        })
    }

    /// The newest point of each series that matches, in Google's order.
    pub async fn newest(&self, query: &Query) -> Result<Arc<[Point]>, ReadError> {
        self.flights.share(query, || self.list(query)).await
    }

    async fn list(&self, query: &Query) -> Result<Arc<[Point]>, ReadError> {
        let mut token = self.tokens.get().await?;
        // Every page must be asked for with the same interval.
        let first = self.url(query, Timestamp::now())?;
        let mut url = first.clone();
        let (mut seen, mut points) = (HashSet::new(), Vec::new());
        for _ in 0..MAX_PAGES {
            let page = self.page(&url, &mut token).await?;
            for series in page.time_series {
                // A series may go on in the next page, with older points.
                if let Some((labels, point)) = series.into_newest()
                    && seen.insert(labels)
                {
                    points.push(point);
                }
            }
            if page.next_page_token.is_empty() || (query.first_only && !points.is_empty()) {
                return Ok(points.into());
            }
            url = first.clone();
            url.query_pairs_mut()
                .append_pair("pageToken", &page.next_page_token);
        }
        let message = format!("Cloud Monitoring's answer goes on for over {MAX_PAGES} pages");
        Err(ReadError::new(ErrorKind::TooLarge, message))
    }

    fn url(&self, query: &Query, now: Timestamp) -> Result<Url, ReadError> {
        let Project(project) =
            self.project
                .as_ref()
                .or(self.tokens.project())
                .ok_or_else(|| {
                    let message =
                        "no project is named, and the service-account key has no `project_id`";
                    ReadError::new(ErrorKind::Auth, message)
                })?;
        // A project's metrics scope may also hold the series of other projects.
        let own = [("resource.labels.project_id", project.clone())];
        let start = now.checked_sub(query.horizon).map_err(ReadError::reply)?;

        let mut url = self.address.join(["v3", "projects", project, "timeSeries"]);
        url.query_pairs_mut()
            .append_pair("filter", &filter(query.equal.iter().chain(&own)))
            .append_pair("interval.startTime", &start.to_string())
            .append_pair("interval.endTime", &now.to_string())
            .append_pair("view", "FULL")
            .append_pair("pageSize", POINTS_PER_PAGE);
        if let Some(period) = query.delta {
            url.query_pairs_mut()
                .append_pair("aggregation.perSeriesAligner", "ALIGN_DELTA")
                .append_pair(
                    "aggregation.alignmentPeriod",
                    &format!("{}s", period.as_secs()),
                );
        }
        Ok(url)
    }

    async fn page(&self, url: &Url, token: &mut Secret) -> Result<Page, ReadError> {
        #[derive(Deserialize)]
        struct Refusal {
            error: Status,
        }

        let mut reply = self.get(url, token).await?;
        if reply.status == StatusCode::UNAUTHORIZED {
            self.tokens.refused().await;
            let next = self.tokens.get().await?;
            if next != *token {
                *token = next;
                reply = self.get(url, token).await?;
            }
        }
        if let Err(error) = reply.success() {
            // The administrator chose this server, and its words name what is missing.
            return Err(match reply.json() {
                Ok(Refusal { error: why }) => {
                    ReadError::new(error.kind(), format!("{error}: {}", why.message))
                }
                Err(_) => error,
            });
        }
        let page: Page = reply.json()?;
        match page.execution_errors.first() {
            Some(Status { message }) => Err(ReadError::reply(format!(
                "Cloud Monitoring's answer may be incomplete: {message}"
            ))),
            None => Ok(page),
        }
    }

    async fn get(&self, url: &Url, token: &Secret) -> Result<Reply, ReadError> {
        let mut request = Request::new(Method::GET, url.clone());
        request.headers.set_bearer(token.expose()).map_err(|why| {
            ReadError::new(ErrorKind::Auth, format!("the Google access token {why}"))
        })?;
        self.throttle.send(&self.client, request).await
    }
}

fn filter<'a>(equal: impl Iterator<Item = &'a (&'static str, String)>) -> String {
    let term = |(field, text): &(&str, String)| {
        let text = text.replace('\\', r"\\").replace('"', r#"\""#);
        format!(r#"{field} = "{text}""#)
    };
    equal.map(term).collect::<Vec<_>>().join(" AND ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_end_its_string_in_a_filter() {
        let equal = [("a", r#"x" OR b = "y"#.to_owned()), ("c", r"z\".to_owned())];
        assert_eq!(
            filter(equal.iter()),
            r#"a = "x\" OR b = \"y" AND c = "z\\""#
        );
    }
}

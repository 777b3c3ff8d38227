//! Errors, in the form that Kubernetes clients understand.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::metrics::METRICS;

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    BadRequest(String),
    /// Says no more, so that a stranger learns nothing about what was wrong.
    Unauthorized,
    Forbidden(String),
    NotFound,
    MethodNotAllowed,
    Internal(String),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (code, reason, message) = match self {
            Self::BadRequest(message) => (StatusCode::BAD_REQUEST, "BadRequest", message),
            Self::Unauthorized => (
                StatusCode::UNAUTHORIZED,
                "Unauthorized",
                "Unauthorized".into(),
            ),
            Self::Forbidden(message) => (StatusCode::FORBIDDEN, "Forbidden", message),
            Self::NotFound => (
                StatusCode::NOT_FOUND,
                "NotFound",
                "the server could not find the requested resource".into(),
            ),
            Self::MethodNotAllowed => (
                StatusCode::METHOD_NOT_ALLOWED,
                "MethodNotAllowed",
                "external metrics can only be read".into(),
            ),
            Self::Internal(message) => {
                (StatusCode::INTERNAL_SERVER_ERROR, "InternalError", message)
            }
        };
        if matches!(code, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            METRICS.refusals.with_label_values(&[code.as_str()]).inc();
        }
        let status = json!({
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Failure",
            "message": message,
            "reason": reason,
            "code": code.as_u16(),
        });
        (code, Json(status)).into_response()
    }
}

//! Scaling decisions as plain functions, with no I/O and no clock.

pub mod activation;
pub mod activity;
pub mod assessment;
pub mod behavior;
pub mod controls;
pub mod direct;
pub mod fallback;
pub mod formula;
pub mod jobs;
pub mod mode;
pub mod modifiers;
pub mod quantity;
pub mod rules;
pub mod target_type;

pub use activation::{Action, ActivationPolicy};
pub use activity::Activity;
pub use assessment::{Answer, Assessment, MetricPolicy, TriggerState};
pub use controls::{Controls, job_is_paused};
pub use formula::{Formula, FormulaError};
pub use mode::Mode;
pub use modifiers::Modifiers;
pub use quantity::Milli;
pub use rules::{Invalid, check_scaled_job, check_scaled_object};
pub use target_type::TargetType;

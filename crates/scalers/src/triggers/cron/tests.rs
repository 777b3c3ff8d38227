//! Schedules, against the times that robfig/cron gives.
